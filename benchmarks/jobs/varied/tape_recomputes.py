import tensorflow as tf

FRAMEWORK = "tensorflow"
CAUSE = "Each block of a small model is under tf.recompute_grad."


def make(cured):
    weights = [tf.Variable(tf.random.normal((384, 384)) / 20) for _ in range(8)]
    x = tf.random.normal((384, 384))

    def block_of(first, second):
        def block(hidden):
            return tf.tanh(tf.tanh(hidden @ first) @ second)  # guilty

        return block if cured else tf.recompute_grad(block)  # guilty

    blocks = [block_of(*weights[at : at + 2]) for at in range(0, 8, 2)]

    @tf.function
    def step(hidden):
        with tf.GradientTape() as tape:
            for block in blocks:
                hidden = block(hidden)  # guilty
            loss = tf.reduce_mean(hidden**2)
        for weight, gradient in zip(weights, tape.gradient(loss, weights), strict=True):
            weight.assign_sub(0.01 * gradient)
        return loss

    def train(steps):
        for _ in range(steps):
            step(x).numpy()  # guilty

    return train
