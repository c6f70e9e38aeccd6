"""Log metrics of scikit-learn's digits from Lightning, and stop early on macro-F1.

python examples/lightning_digits.py
"""

import lightning
import torch
from lightning.pytorch.callbacks import EarlyStopping
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, TensorDataset, random_split

from fourfold.lightning import LogMetrics
from fourfold.torch import EvalSampler


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.network = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10))

    def training_step(self, batch):
        images, labels = batch
        logits = self.network(images)
        loss = nn.functional.cross_entropy(logits, labels)
        return {"loss": loss, "truth": labels, "scores": logits}

    def validation_step(self, batch):
        images, labels = batch
        return {"truth": labels, "scores": self.network(images)}

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=0.01)


def main():
    lightning.seed_everything(0)
    images, labels = load_digits(return_X_y=True)
    digits = TensorDataset(torch.tensor(images / 16, dtype=torch.float32), torch.tensor(labels))
    training, held_out = random_split(digits, [1400, 397])

    metrics = LogMetrics(["accuracy", "f1.macro", "recall[8]"])
    trainer = lightning.Trainer(
        callbacks=[metrics, EarlyStopping("val/f1.macro", mode="max")],
        max_epochs=4,
        devices=1,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
    )
    trainer.fit(
        Classifier(),
        DataLoader(training, batch_size=64, shuffle=True),
        DataLoader(held_out, batch_size=64, sampler=EvalSampler(held_out)),
    )
    for name, value in trainer.callback_metrics.items():
        print(f"{name}: {value:.4f}")
    print(metrics.last_snapshots["val"].report())


if __name__ == "__main__":
    main()
