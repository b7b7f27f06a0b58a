import numpy as np
from sklearn.tree import DecisionTreeRegressor

FRAMEWORK = "none"
CAUSE = None


def make(cured):
    x, y = np.random.rand(3000, 12), np.random.rand(3000)

    def train(steps):
        left = y.copy()
        for _ in range(steps):
            left -= 0.1 * DecisionTreeRegressor(max_depth=5).fit(x, left).predict(x)

    return train
