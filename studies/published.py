"""Published results beside the kit's, as the tables of studies/published.md.

    python studies/published.py --etth1 ETTh1.csv    # all of them
    python studies/published.py mnist1d parity

The figures of MNIST-1D and ETTh1 come from the papers' own settings, so nothing is tuned for them. A run that
is already in the folder is read and not repeated.
"""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from questions.saved import Saved, parser_for
from questions.tables import table, verdict, wins

import bench
from bench.core.initialisers import uniform
from bench.models import linear, nlinear
from bench.models.rnn_small import GRUCell
from bench.parts.layers import Linear
from bench.training.devices.placement import ask_for_one_device_per_core

PLAIN_ADAM = bench.Protocol(
    "published", trials=1, tuning_seeds=1, finalists=1, warmup=0, decay=False, clip=None
)
# Greydanus and Kobak, arXiv:2011.14439: percent right, plain and shuffled.
MNIST1D = {"logistic": (32, 32), "MLP": (68, 68), "CNN": (94, 56), "GRU": (91, 57)}
# Zeng et al., arXiv:2205.13504, Table 2: the MSE of Linear and NLinear, by horizon.
ETTH1 = {96: (0.375, 0.374), 192: (0.418, 0.408)}
ROWS, WINDOW, EPOCHS = (8640, 2880, 2880), 336, 10
# Grazzi et al., arXiv:2411.12537: scaled accuracy with eigenvalues in [0, 1] and in [-1, 1].
PARITY = {"mamba2": (0.0, 1.0), "gated_deltanet": (0.01, 0.999)}


class MLP(nn.Module):
    @nn.compact
    def __call__(self, x: Array) -> Array:
        hidden = nn.relu(Linear(100)(x.ravel()))
        return hidden + nn.relu(Linear(100)(hidden))


class CNN(nn.Module):
    @nn.compact
    def __call__(self, x: Array) -> Array:
        for kernel in (5, 3, 3):
            padded = jnp.pad(x, ((1, 1), (0, 0)))
            taps = [padded[tap : len(padded) - kernel + tap + 1 : 2] for tap in range(kernel)]
            start = uniform((kernel * x.shape[-1]) ** -0.5)
            x = nn.relu(nn.Dense(25, kernel_init=start, bias_init=start)(jnp.hstack(taps)))
        return x.ravel()


class Step(GRUCell):
    def __call__(self, hidden: Array, x: Array) -> tuple[Array, Array]:
        return (super().__call__(hidden, x),) * 2


class GRU(nn.Module):
    @nn.compact
    def __call__(self, x: Array) -> Array:
        scanned = functools.partial(nn.scan, Step, variable_broadcast="params", split_rngs={"params": False})
        both = [scanned(reverse=back)(6, name=f"gru{back:d}")(jnp.zeros(6), x)[1] for back in (False, True)]
        return jnp.hstack(both).ravel()


def mnist1d(saved: Saved) -> str:
    builds = {"logistic": linear.Linear, "MLP": MLP, "CNN": CNN, "GRU": GRU}
    arms = {n: bench.Idea(b, name=n, fixed={"lr": 0.01, "weight_decay": 0.0}) for n, b in builds.items()}

    def rows(shuffle: bool) -> Iterator[list[str]]:
        track, variant = (
            {"name": "mnist1d", "size": "paper", "shuffle": shuffle},
            ("plain", "shuffled")[shuffle],
        )
        options = {"baseline": arms["MLP"], "protocol": PLAIN_ADAM, "match": "none"}
        contents = {
            name: saved.run(f"mnist1d/{variant}/{name}", arm, track, **options).to_dict()
            for name, arm in arms.items()
            if name != "MLP"
        }
        for name, figures in MNIST1D.items():
            arm = contents[name]["idea"] if name in contents else contents["CNN"]["baseline"]
            ours, theirs = 100 * arm["mean"], figures[shuffle]
            cells = [
                variant,
                name,
                f"{arm['params']:,}",
                theirs,
                spread(arm, 100, 1),
                f"{ours - theirs:+.1f}",
            ]
            yield [*cells, *(outcome(contents[name]) if name in contents else ["", ""])]

    header = [
        "Data",
        "Model",
        "Parameters",
        "Published",
        "Here (range)",
        "Gap",
        "Wins over the MLP",
        "Verdict",
    ]
    return table("Percent right", header, [*rows(False), *rows(True)])


def halving(steps: int) -> Callable[[Array], Array]:
    """The authors' schedule: two epochs at the full rate, and then half as much in each."""
    return lambda step: 0.5 ** jnp.maximum(step * EPOCHS // steps - 1, 0)


def etth1(saved: Saved, path: Path | None) -> str:
    if path is None:
        return "Not run: it needs --etth1 FILE, from github.com/zhouhaoyi/ETDataset.\n"
    recipe = {"schedule": halving, "fixed": {"lr": 0.005, "weight_decay": 0.0}}
    baseline, idea = (replace(model.idea, **recipe) for model in (linear, nlinear))

    def rows(horizon: int) -> Iterator[list[str]]:
        track = {"name": "series", "path": path, "target": "all", "window": WINDOW, "horizon": horizon}
        windows = {"n_train": ROWS[0] - WINDOW - horizon + 1, "n_val": ROWS[1] - horizon + 1}
        protocol = replace(PLAIN_ADAM, epochs=EPOCHS, batch_size=32, **windows)
        track |= {"split": ROWS, "score": "standardized_mse"}
        content = saved.run(f"etth1/{horizon}", idea, track, baseline=baseline, protocol=protocol).to_dict()
        for role, theirs in zip(("baseline", "idea"), ETTH1[horizon], strict=True):
            arm = content[role]
            cells = [horizon, f"`{arm['name']}`", theirs, spread(arm), f"{arm['mean'] / theirs - 1:+.1%}"]
            yield [*cells, *(outcome(content) if role == "idea" else ["", ""])]

    header = ["Horizon", "Model", "Published", "Here (range)", "Gap", "Wins over `linear`", "Verdict"]
    return table("Standardised MSE", header, (row for horizon in ETTH1 for row in rows(horizon)))


def parity(saved: Saved) -> str:
    def row(model: str) -> list[str]:
        content = saved.run(
            f"parity/{model}", {"name": model, "negative": True}, "parity", baseline=model, protocol="fair"
        ).to_dict()
        ours = (f"{2 * content[role]['mean'] - 1:.3f}" for role in ("baseline", "idea"))
        least = content["mechanism_signature"]["checks"][0]["per_seed"]
        scores = (f"{here} ({theirs:.3f})" for here, theirs in zip(ours, PARITY[model], strict=True))
        return [f"`{model}`", *scores, f"{min(least):.3f} to {max(least):.3f}", *outcome(content)]

    header = ["Model", "In [0, 1]", "In [-1, 1]", "Least eigenvalue", "Wins", "Verdict"]
    return table("Accuracy, scaled so that chance is 0, and the published figure", header, map(row, PARITY))


def mqar(saved: Saved) -> str:
    track, without = {"name": "mqar", "size": "hard"}, {"name": "gated_deltanet", "delta": False}
    content = saved.run("mqar", "gated_deltanet", track, baseline=without, protocol="fast").to_dict()
    arms = {"Without the delta rule": content["baseline"], "With it": content["idea"]}
    arms |= {f"Without, at equal {cost}": arm for cost, arm in content["matched"].items()}
    rows = [
        [name, spread(arm), f"{arm['params']:,}", f"{arm['flops'] / 1e6:.0f}"] for name, arm in arms.items()
    ]
    rows += [[name, f"{score:.3f}", "", ""] for name, score in content["references"].items()]
    title = "Accuracy. The delta rule wins {}: {}".format(*outcome(content))
    return table(title, ["Arm", "Mean (range)", "Parameters", "MFLOP a step"], rows)


def spread(arm: dict[str, Any], scale: float = 1, digits: int = 3) -> str:
    mean, low, high = (scale * value for value in (arm["mean"], min(arm["per_seed"]), max(arm["per_seed"])))
    return f"{mean:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def outcome(content: dict[str, Any]) -> list[str]:
    return [f"{wins(content['comparison'])}, p = {content['comparison']['p_value']:.2g}", verdict(content)]


def main() -> None:
    parser = parser_for(__doc__)
    parser.set_defaults(out=Path("runs/published"))
    parser.add_argument("results", nargs="*", help="mnist1d, etth1, parity or mqar; all by default")
    parser.add_argument("--etth1", type=Path, help="the file ETTh1.csv")
    given = parser.parse_args()
    studies = {"mnist1d": mnist1d, "etth1": functools.partial(etth1, path=given.etth1)}
    studies |= {"parity": parity, "mqar": mqar}
    if unknown := set(given.results) - set(studies):
        parser.error(f"unknown result: {', '.join(sorted(unknown))}")
    ask_for_one_device_per_core()
    for name in given.results or studies:
        print(f"## {name}\n\n{studies[name](Saved(given.out))}", flush=True)


if __name__ == "__main__":
    main()
