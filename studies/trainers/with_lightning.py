"""A Lightning script with a fixed seed, a CSV log and a checkpoint, which knows nothing of pairedbench."""

import argparse

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Regressor(lightning.LightningModule):
    def __init__(self, lr):
        super().__init__()
        self.lr, self.layers = lr, nn.Sequential(nn.Linear(2, 512), nn.Identity(), nn.Linear(512, 1))

    def training_step(self, batch):
        return nn.functional.mse_loss(self.layers(batch[0]), batch[1])

    def validation_step(self, batch):
        self.log("val_loss", self.training_step(batch), prog_bar=True)

    def test_step(self, batch):
        self.log("test_loss", self.training_step(batch))

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), self.lr)


def loader():
    x = torch.rand(256, 2) * 4 - 2
    return DataLoader(TensorDataset(x, x[:, :1].sin() * x[:, 1:]), batch_size=32)


parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.01)
torch.set_num_threads(1)
lightning.seed_everything(12345)
model, best = Regressor(parser.parse_args().lr), ModelCheckpoint("checkpoints", monitor="val_loss")
trainer = lightning.Trainer(max_epochs=5, logger=CSVLogger("logs"), callbacks=[best], accelerator="cpu")
trainer.fit(model, loader(), loader())
trainer.test(model, loader(), ckpt_path="best")
