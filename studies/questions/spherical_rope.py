"""What do beta, eta, the spectrum controller and longer sequences do to `spherical_rope`?"""

import itertools
import math

import numpy as np
from flax.traverse_util import flatten_dict

import bench
from bench.render.text import number

from .saved import SHORT, Saved, chosen
from .tables import AGAINST, against, table

NAME = "spherical_rope"
BETAS, ETAS, RATES = (1.0, 4.0, 8.0, 16.0), (0.5, 2.0, 4.0), (0.003, 0.008, 0.024)
CLIP_EVERY, BANDS = 10, ((0.25, 2.0), (0.5, 1.0))
LONG = 128


def tuned(saved: Saved) -> dict[str, object]:
    return {"name": NAME, **chosen(saved.standard("fair", NAME), "beta", "eta")}


def beta_and_eta(saved: Saved) -> str:
    # With its rate fixed, an arm spends every trial on its grid. The baseline's one setting is not read.
    grid = bench.Protocol(name="grid", trials=len(BETAS) * len(ETAS), tuning_seeds=2, finalists=1)
    baseline = saved.standard("fair", NAME).to_dict()["baseline"]["best_cfg"]
    trials = []
    for rate in RATES:
        report = saved.run(
            f"{NAME}/beta_and_eta/{rate}",
            {"name": NAME, "lr": rate, "weight_decay": 0.0},
            "sequence",
            baseline=baseline,
            protocol=grid,
            sweep={"idea": {"beta": BETAS, "eta": ETAS}},
            match="none",
        )
        trials += report.to_dict()["idea"]["sweep"]

    def best(beta: float, eta: float) -> str:
        own = [trial for trial in trials if (trial["cfg"]["beta"], trial["cfg"]["eta"]) == (beta, eta)]
        trial = min(own, key=lambda trial: math.inf if trial["mean"] is None else trial["mean"])
        return f"{number(trial['mean'])} ({trial['cfg']['lr']})"

    rows = ([f"β = {beta:g}", *(best(beta, eta) for eta in ETAS)] for beta in BETAS)
    title = "Validation MSE on `sequence` of two tuning seeds, at the best of three rates (in brackets)"
    return table(title, ["", *(f"η = {eta:g}" for eta in ETAS)], rows)


def spectrum(report: bench.Report, arm: str) -> str:
    """The range of the singular values of the blocks' trained matrices, over all seeds."""
    values = [
        np.linalg.svd(leaf, compute_uv=False)
        for seed in report.to_dict()["protocol"]["seeds"]
        for path, leaf in flatten_dict(report.weights(arm, seed)["params"]["model"]).items()
        if path[0].startswith("block") and path[-1] == "kernel"
    ]
    return f"{number(min(map(min, values)), 2)} to {number(max(map(max, values)), 2)}"


def controller(saved: Saved) -> str:
    free = tuned(saved)
    reports = {
        f"{low:g} to {high:g}": saved.run(
            f"{NAME}/controller/{low}_{high}",
            {**free, "clip_every": CLIP_EVERY, "band_low": low, "band_high": high},
            "sequence",
            baseline=free,
            **SHORT,
        )
        for low, high in BANDS
    }

    def row(band: str, report: bench.Report, arm: str) -> list[str]:
        content = report.to_dict()
        outcome = against(content["comparison"] if arm == "idea" else None)
        return [band, spectrum(report, arm), number(content[arm]["mean"]), *outcome]

    rows = itertools.chain(
        [row("none", next(iter(reports.values())), "baseline")],
        (row(band, report, "idea") for band, report in reports.items()),
    )
    title = f"Clipping every {CLIP_EVERY} steps against none, on `sequence`, under `short`"
    return table(title, ["Band", "Singular values", "MSE", *AGAINST], rows)


def longer(saved: Saved) -> str:
    rows = []
    for length in (32, LONG):
        track = {"name": "sequence", "length": length}
        content = saved.run(f"{NAME}/longer/{length}", tuned(saved), track, **SHORT).to_dict()
        scores = (number(content[arm]["mean"]) for arm in ("baseline", "idea"))
        confirmed = "yes" if content["mechanism_signature"]["confirmed"] else "no"
        rows.append([length, *scores, *against(content["comparison"]), confirmed])
    header = ["Length", "Baseline MSE", "Idea MSE", *AGAINST, "Mechanism"]
    return table("Trained at each length of `sequence`, under `short`", header, rows)


QUESTIONS = (beta_and_eta, controller, longer)
