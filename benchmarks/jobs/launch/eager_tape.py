import tensorflow as tf

FRAMEWORK = "tensorflow"
CAUSE = "The training step is not a tf.function, so each of its ops is dispatched from Python."


def make(cured):
    layers = [tf.Variable(tf.random.normal([48, 48], stddev=0.1)) for _ in range(16)]
    x = tf.random.normal([64, 48])

    def update():
        with tf.GradientTape() as tape:
            h = x
            for weights in layers:
                h = h + tf.tanh(h @ weights)  # guilty
            loss = tf.reduce_mean(h * h)
        gradients = tape.gradient(loss, layers)  # guilty
        for weights, gradient in zip(layers, gradients, strict=True):
            weights.assign_sub(1e-4 * gradient)  # guilty

    step = tf.function(update) if cured else update

    def train(steps):
        for _ in range(steps):
            step()  # guilty

    return train
