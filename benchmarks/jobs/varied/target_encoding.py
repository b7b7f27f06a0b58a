import numpy as np
import pandas as pd
from sklearn.neural_network import MLPRegressor

FRAMEWORK = "none"
CAUSE = "A mean for each group is taken over the whole frame for every batch."


def make(cured):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"shop": rng.integers(0, 500, 300_000).astype(str), "sold": 1.0})
    x, model = rng.normal(size=(600, 200)), MLPRegressor(hidden_layer_sizes=(256,))
    kept = frame.groupby("shop")["sold"].mean()

    def train(steps):
        for _ in range(steps):
            means = kept if cured else frame.groupby("shop")["sold"].mean()  # guilty
            model.partial_fit(x, x[:, 0] + means.iloc[0])

    return train
