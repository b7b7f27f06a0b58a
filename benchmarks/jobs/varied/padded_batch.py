import keras
import numpy as np
import tensorflow as tf

FRAMEWORK = "tensorflow"
CAUSE = "padded_batch fills texts of at most 30 words to 160."


def make(cured):
    layers = keras.layers
    model = keras.Sequential(
        [
            layers.Embedding(800, 96),
            layers.Conv1D(192, 5, activation="relu"),
            layers.GlobalMaxPool1D(),
            layers.Dense(1),
        ]
    )
    model.compile("sgd", "mse")
    rng = np.random.default_rng(0)
    texts = tf.ragged.constant([rng.integers(1, 800, rng.integers(12, 31)) for _ in range(256)])
    data = tf.data.Dataset.from_tensor_slices((texts, np.ones(256, "float32")))
    data = data.map(lambda ids, label: (ids, label)).repeat()
    data = data.padded_batch(48, ([None if cured else 160], [])).prefetch(2)  # guilty

    def train(steps):
        model.fit(data, steps_per_epoch=steps, verbose=0)  # guilty

    return train
