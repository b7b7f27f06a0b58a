import lightning
import torch
from torch import nn

FRAMEWORK = "torch"
CAUSE = "The Trainer still has detect_anomaly=True."


class Regressor(lightning.LightningModule):
    def __init__(self, net):
        super().__init__()
        self.net = net

    def training_step(self, batch):
        return nn.functional.mse_loss(self.net(batch[0]), batch[1])  # guilty

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)


QUIET = dict.fromkeys(
    ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False
)


def make(cured):
    torch.set_num_threads(1)
    layers = [
        each for _ in range(14) for each in (nn.Linear(128, 128), nn.LayerNorm(128), nn.GELU())
    ]
    model = Regressor(nn.Sequential(*layers))
    batches = [(torch.randn(4, 16, 128), torch.randn(4, 16, 128)) for _ in range(64)]

    def train(n):
        trainer = lightning.Trainer(max_steps=n, detect_anomaly=not cured, **QUIET)  # guilty
        trainer.fit(model, torch.utils.data.DataLoader(batches, batch_size=None))  # guilty

    return train
