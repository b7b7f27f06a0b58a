import keras
import tensorflow as tf

FRAMEWORK = "tensorflow"
CAUSE = "A loop of its own scores the validation set after every step."


def make(cured):
    model = keras.Sequential(
        [keras.Input((256,)), keras.layers.Dense(768, "relu"), keras.layers.Dense(256)]
    )
    optimizer = keras.optimizers.SGD()
    x, held_out = tf.random.normal((512, 256)), tf.random.normal((4096, 256))

    @tf.function
    def first(batch):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((model(batch) - batch) ** 2)
        optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
        return loss

    @tf.function
    def second(batch):
        return tf.reduce_mean((model(batch) - batch) ** 2)

    def train(steps):
        for _ in range(steps):
            float(first(x))
            if not cured:
                float(second(held_out))  # guilty

    return train
