import keras
import numpy as np
import pandas as pd

FRAMEWORK = "tensorflow"
CAUSE = "A generator for Keras takes each sample out of a DataFrame with loc."


def make(cured):
    table = pd.DataFrame(np.random.default_rng(0).random((4096, 32), np.float32))
    table["name"] = "a"
    rows = table.drop(columns="name").to_numpy()
    model = keras.Sequential([keras.layers.Dense(size, "relu") for size in (768, 768, 32)])
    model.compile("sgd", "mse")

    def batches():
        while True:
            picked = np.random.randint(0, len(table), 256)
            if cured:
                x = rows[picked]
            else:
                x = np.array([table.loc[i].to_numpy()[:32] for i in picked], np.float32)  # guilty
            yield x, x

    def train(steps):
        model.fit(batches(), steps_per_epoch=steps, verbose=0)

    return train
