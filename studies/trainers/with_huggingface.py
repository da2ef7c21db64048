"""A Hugging Face Trainer that resumes from its output folder, and knows nothing of pairedbench."""

import os

import torch
from torch import nn
from transformers import HfArgumentParser, Trainer, TrainingArguments, set_seed
from transformers.trainer_utils import get_last_checkpoint


class Regressor(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(2, 512), nn.Identity(), nn.Linear(512, 1))

    def forward(self, x, labels):
        return {"loss": nn.functional.mse_loss(self.layers(x), labels)}


def examples():
    return [{"x": x, "labels": x[:1].sin() * x[1:]} for x in torch.rand(256, 2) * 4 - 2]


parser = HfArgumentParser(TrainingArguments)
parser.set_defaults(eval_strategy="epoch", save_strategy="epoch", load_best_model_at_end=True, use_cpu=True)
(arguments,) = parser.parse_args_into_dataclasses()
torch.set_num_threads(1)
set_seed(arguments.seed)
trainer = Trainer(Regressor(), arguments, train_dataset=examples(), eval_dataset=examples())
last = get_last_checkpoint(arguments.output_dir) if os.path.isdir(arguments.output_dir) else None
trainer.train(resume_from_checkpoint=last)
trainer.log_metrics("test", trainer.predict(examples()).metrics)
