"""An ordinary PyTorch script, which knows nothing of pairedbench: a small network fits a smooth function."""

import argparse

import torch
from torch import nn

ACTIVATIONS = {"relu": nn.ReLU, "gelu": nn.GELU}
STEPS = 200

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.01)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--act", choices=ACTIVATIONS, default="relu")
args = parser.parse_args()

torch.set_num_threads(1)
torch.manual_seed(args.seed)
x = torch.rand(3, 512, 2) * 4 - 2  # training, validation and test examples
y = torch.sin(x[..., :1]) * x[..., 1:]

activation = ACTIVATIONS[args.act]
model = nn.Sequential(nn.Linear(2, 32), activation(), nn.Linear(32, 32), activation(), nn.Linear(32, 1))
# Adam is written out, since importing torch.optim's machinery would take most of this script's time.
moments = [(weights, torch.zeros_like(weights), torch.zeros_like(weights)) for weights in model.parameters()]
for step, batch in enumerate(torch.randint(512, (STEPS, 64)), 1):
    model.zero_grad()
    nn.functional.mse_loss(model(x[0, batch]), y[0, batch]).backward()
    rate = args.lr * (1 - step / STEPS) * (1 - 0.999**step) ** 0.5 / (1 - 0.9**step)
    for weights, mean, square in moments:
        mean.lerp_(weights.grad, 0.1)
        square.lerp_(weights.grad**2, 0.001)
        weights.data -= rate * mean / (square.sqrt() + 1e-8)

print("params:", sum(weights.numel() for weights in model.parameters()))
print("val_loss:", nn.functional.mse_loss(model(x[1]), y[1]).item())
print("test_loss:", nn.functional.mse_loss(model(x[2]), y[2]).item())
