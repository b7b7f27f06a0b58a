import numpy as np
import pandas as pd
from sklearn.linear_model import SGDRegressor

FRAMEWORK = "none"
CAUSE = "Each row finds its user by filtering the whole frame."


def make(cured):
    users = pd.DataFrame({"user": np.arange(20_000), "age": np.random.rand(20_000)})
    model, x = SGDRegressor(), np.random.rand(8000, 100)

    def train(steps):
        for _ in range(steps):
            wanted = np.random.randint(20_000, size=80)
            if cured:
                ages = users["age"].to_numpy()[wanted]
            else:
                ages = [users[users["user"] == each]["age"].item() for each in wanted]  # guilty
            model.partial_fit(x, np.repeat(ages, 100))

    return train
