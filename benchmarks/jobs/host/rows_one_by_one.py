import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge

FRAMEWORK = "none"
CAUSE = "A feature is made with DataFrame.apply over the rows."


def make(cured):
    table = pd.DataFrame(np.random.default_rng(0).random((3000, 60))).add_prefix("c")

    def train(steps):
        for _ in range(steps):
            if cured:
                ratio = table["c0"] / (table["c1"] + 1)
            else:
                ratio = table.apply(lambda row: row["c0"] / (row["c1"] + 1), axis=1)  # guilty
            Ridge().fit(table.to_numpy(), ratio.to_numpy())

    return train
