import keras
import numpy as np

FRAMEWORK = "tensorflow"
CAUSE = "Keras's dtype policy is float64."


def make(cured):
    keras.config.set_dtype_policy("float32" if cured else "float64")  # guilty
    hidden = [keras.layers.Dense(768, "relu") for _ in range(2)]
    model = keras.Sequential([keras.Input((256,)), *hidden, keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    x, y = np.random.rand(16384, 256), np.ones((16384, 1))

    def train(n):
        model.fit(x[: n * 512], y[: n * 512], batch_size=512, verbose=0)  # guilty

    return train
