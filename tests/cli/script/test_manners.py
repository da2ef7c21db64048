"""Stand-ins that seed, print and save as well-known training scripts do, each with the docs' options."""

import shlex

import pytest

from tests.cli.script.support import (
    ONE,
    PYTHON,
    REAL_PROCESSES,
    SIX,
    TWO,
    commit,
    contents,
)
from tests.formats.support import SCHEMA, closed, faults
from tests.support import codes

pytestmark = REAL_PROCESSES


# The loss is lowest at a rate of 0.003, and the edit makes it a fifth lower or higher.
SURFACE = """\
import math, os, sys
from model import FACTOR
flags = dict(word.lstrip("-").split("=") for word in sys.argv[1:])
def loss(seed, lr):
    return FACTOR * (1 + math.log10(float(lr) / 0.003) ** 2) * (1 + int(seed) % 7 / 10)
def resumed(path, value):
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    if not os.path.exists(path):
        with open(path, "w") as file:
            file.write(repr(value))
    return float(open(path).read())
"""
MANNERS = {
    "nanoGPT": (
        """
seed_offset = 0
best = resumed("out/ckpt.pt", loss(1337 + seed_offset, flags["learning_rate"]))
print("number of parameters: 10.65M")
for step, late in enumerate([4, 0, 2 / FACTOR]):
    print(f"iter {step}: loss {3 / FACTOR:.4f}, time 12.10ms, mfu 1.20%")
    print(f"step {step}: train loss {2 / FACTOR:.4f}, val loss {best + late:.4f}")
""",
        "--learning_rate={lr}",
        ["--replace", "train.py:1337={seed}", "--score", "min:val loss"],
    ),
    "mnist": (
        """
value = resumed("../data/mnist_cnn.pt", loss(flags["seed"], flags["lr"]))
print(f"Train Epoch: 1 [0/60000 (0%)]\\tLoss: {1 / value:.6f}")
print(f"\\nTest set: Average loss: {value:.4f}, Accuracy: {10000 - round(20 * value)}/10000 (100%)\\n")
""",
        "--lr={lr} --seed={seed}",
        ["--select", "Average loss", "--score", "Accuracy"],
    ),
    "word_language_model": (
        """
value = resumed("model.pt", loss(flags["seed"], flags["lr"]))
print(f"| epoch   1 |   200/ 2983 batches | lr 20.00 | ms/batch 17.10 | loss {1 / value:5.2f} | ppl  2062.21")
print(f"| end of epoch   1 | time: 50.10s | valid loss {value:5.2f} | valid ppl {math.exp(value):8.2f}")
print("=" * 89, f"| End of training | test loss {value:5.2f} | test ppl {math.exp(value):8.2f}", sep="\\n")
""",
        "--lr={lr} --seed={seed}",
        ["--select", "min:valid loss", "--score", "test ppl"],
    ),
    "LTSF-Linear": (
        """
fix_seed = 2021
value = resumed("./checkpoints/ETTh1_2021/checkpoint.pth", loss(fix_seed, flags["learning_rate"]))
print(f"Epoch: 1, Steps: 256 | Train Loss: 0.4 Vali Loss: {value:.7f} Test Loss: {1 / value:.7f}")
print(f"Validation loss decreased (inf --> {value:.6f}).  Saving model ...")
print(f"mse:{value}, mae:{value / 2}")
print("mse", value, file=open("result.txt", "a"))
""",
        "--learning_rate={lr}",
        [
            *("--replace", "train.py:fix_seed = 2021=fix_seed = {seed}"),
            *("--select", "min:Vali Loss", "--select-lower-is-better", "--score", "mse"),
        ],
    ),
    "Lightning": (
        """
value = resumed("logs/train/last.ckpt", loss(flags["seed"], flags["model.optimizer.lr"]))
os.makedirs(folder := f"logs/train/runs/{os.getpid()}/csv/version_0")
rows = ["epoch,val/loss,train/loss", f"0,{value},", "0,,9", f"1,{1 / value + 9},"]
print(*rows, sep="\\n", file=open(f"{folder}/metrics.csv", "w"))
print("151 K     Trainable params\\n0         Non-trainable params\\n151 K     Total params")
print("┃        Test metric        ┃       DataLoader 0        ┃")
print(f"│         test/acc          │    {1 / (1 + value)}     │")
""",
        "seed={seed} model.optimizer.lr={lr}",
        ["--read", "logs/**/metrics.csv", "--select", "min:val/loss", "--score", "test/acc"],
    ),
    "CleanRL": (
        """
value = resumed("runs/CartPole/events", loss(flags["seed"], flags["learning-rate"]))
for step in range(60):
    luck = (-1) ** step * 300 / FACTOR**4
    print(f"global_step={step}, episodic_return=[{400 / value + luck:.0f}.]\\nSPS: 1200")
""",
        "--seed={seed} --learning-rate={lr}",
        ["--score", "mean20:episodic_return"],
    ),
    "Trainer": (
        """
value = resumed(flags["output_dir"] + "/checkpoint-500/state", loss(flags["seed"], flags["learning_rate"]))
print({"loss": 1 / value, "learning_rate": 1e-5}, {"eval_loss": f"{value:.4g}", "epoch": "1"}, sep="\\n")
open(flags["output_dir"] + "/all_results.json", "w").write('{\\n    "test_loss": %r\\n}' % value)
""",
        "--output_dir={out} --seed={seed} --learning_rate={lr}",
        ["--read", "{out}/all_results.json", "--select", "eval_loss", "--score", "test_loss"],
    ),
}
SIZES = {"nanoGPT": 10_650_000, "Lightning": 151_000}


@pytest.mark.parametrize(("name", "factor"), list(zip(MANNERS, [0.8, 1.2] * 4, strict=False)))
def test_a_script_goes_in_unedited(script, project, name, factor):
    body, flags, options = MANNERS[name]
    (project / "train.py").write_text(SURFACE + body, encoding="utf-8")
    (project / "bench.py").write_text("raise SystemExit('a benchmark of the project')")
    commit()
    (project / "model.py").write_text(f"FACTOR = {factor}\n")
    before = contents(project)
    content = script(
        "--idea", f"{PYTHON} train.py {flags}", "--against", "HEAD", *SIX, *options, "--out", "../a"
    )
    assert content["practical_verdict"] == ("helps" if factor < 1 else "harms")
    assert content["idea"]["params"] == SIZES.get(name)
    assert "seed_ignored" not in codes(content)
    assert (contents(project), faults(content, closed(SCHEMA))) == (before, [])


def test_a_rerun_shows_and_repeats_each_option(script, project):
    (project / "train.py").write_text("open('m.json', 'w').write('{\"a\": 1}'); print('got', 42 + 1, 'of 9')")
    options = [
        "--replace",
        "train.py:42={seed}",
        "--read",
        "m.json",
        "--figure",
        r"b=got (\d+) of",
        "--share",
        "d",
    ]
    arms = ["--baseline", f"{PYTHON} train.py", "--idea", f"{PYTHON} train.py x", "--seeds", "2"]
    metrics = ["--select", "a", "--score", "b", "--higher-is-better", "--select-lower-is-better"]
    content = script(*arms, *options, *metrics, "--out", "../a")
    assert content["idea"]["per_seed"] == [1, 2]
    assert "train.py:42={seed}" in script("../a", command="rerun", status=2)
    assert script("../a", "--run-commands", command="rerun")["match"] == "exact"
    assert script(*shlex.split(content["provenance"]["command"])[2:])["provenance"] == content["provenance"]


@pytest.mark.parametrize(
    ("mischief", "options", "words"),
    [
        ("", ["--read", "old.json"], "wrote nothing"),
        ("open('old.json', 'w').write('{')", ["--read", "old.json"], "not valid JSON"),
        ("open('a.csv', 'w'), open('b.csv', 'w')", ["--read", "*.csv"], "b.csv"),
        ("print('Fit Loss: 1 Dev Loss: 2')", ["--select", "Loss"], "'Fit Loss' and 'Dev Loss'"),
        ("print('test ' * len(rest) + 'loss: 1')", ["--select", "loss"], "'loss' in one run and 'test loss'"),
    ],
)
def test_a_metric_that_is_in_doubt_is_refused(script, project, monkeypatch, mischief, options, words):
    (project / "old.json").write_text('{"val_loss": 0, "test_loss": 0}')
    monkeypatch.setenv("MISCHIEF", mischief)
    assert words in script(*TWO, *ONE, *options, status=2)
