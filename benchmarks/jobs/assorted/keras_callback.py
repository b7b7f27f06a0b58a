import keras
import numpy as np

FRAMEWORK = "tensorflow"
CAUSE = "A callback predicts on held-out data after every batch."


def make(cured):
    model = keras.Sequential(
        [keras.Input((256,)), keras.layers.Dense(768, "relu"), keras.layers.Dense(1)]
    )
    model.compile("adam", "mse")
    x, y = (
        np.random.rand(20 * 512, 256).astype("float32"),
        np.random.rand(20 * 512).astype("float32"),
    )

    class Monitor(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs=None):
            logs["held_out"] = self.model.predict(x[:64], verbose=0).mean()  # guilty

    def train(steps):
        rows, callbacks = slice(512 * steps), [] if cured else [Monitor()]
        model.fit(x[rows], y[rows], batch_size=512, verbose=0, callbacks=callbacks)

    return train
