import keras
import numpy as np

FRAMEWORK = "tensorflow"
CAUSE = "The model was compiled with run_eagerly=True."


def make(cured):
    hidden = [keras.layers.Dense(384, "relu") for _ in range(3)]
    model = keras.Sequential([keras.Input((128,)), *hidden, keras.layers.Dense(1)])
    model.compile("adam", "mse", run_eagerly=not cured)  # guilty
    x, y = np.ones((8192, 128), "float32"), np.ones((8192, 1), "float32")

    def train(n):
        model.fit(x[: n * 256], y[: n * 256], batch_size=256, verbose=0)  # guilty

    return train
