import keras
import numpy as np

FRAMEWORK = "tensorflow"
CAUSE = "pad_sequences fills texts of at most 40 words to 200."


def make(cured):
    texts = [np.random.randint(1, 500, 20 + i % 21) for i in range(2048)]
    x = keras.utils.pad_sequences(texts, maxlen=None if cured else 200)  # guilty
    y = np.ones((2048, 1), "float32")
    hidden = [keras.layers.Conv1D(96, 3, activation="relu") for _ in range(2)]
    pool = keras.layers.GlobalAveragePooling1D()
    model = keras.Sequential(
        [keras.layers.Embedding(500, 64), *hidden, pool, keras.layers.Dense(1)]
    )
    model.compile("sgd", "mse")

    def train(n):
        model.fit(x[: n * 64], y[: n * 64], batch_size=64, verbose=0)  # guilty

    return train
