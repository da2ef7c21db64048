"""What do beta, eta, the spectrum controller and longer sequences do to `spherical_rope`?"""

import itertools

import numpy as np
from flax.traverse_util import flatten_dict

import bench
from bench.core.text import number
from bench.experiment.backends.jax.context import context_for
from bench.experiment.backends.jax.request import make_plan
from bench.experiment.progress import ProgressLog

from .saved import SHORT, Saved, chosen
from .tables import AGAINST, against, table

NAME = "spherical_rope"
BETAS, ETAS, RATES = (1.0, 4.0, 8.0, 16.0), (0.5, 2.0, 4.0), (0.001, 0.003, 0.008)
CLIP_EVERY, BANDS = 10, ((0.25, 2.0), (0.5, 1.0))
LONG = 96


def tuned(saved: Saved) -> dict[str, object]:
    return {"name": NAME, **chosen(saved.standard("shared", NAME), "beta", "eta")}


def validation_scores() -> list:
    """Each setting's mean score on two tuning seeds, laid out as (beta, eta, rate)."""
    plan = make_plan(NAME, "sequence")
    settings = [
        {"lr": rate, "weight_decay": 0.0, "beta": beta, "eta": eta}
        for beta, eta, rate in itertools.product(BETAS, ETAS, RATES)
    ]
    with context_for(plan, ProgressLog(False)) as context:
        trainer = context.trainer(plan.idea)
        lanes = trainer.train(settings, plan.protocol.seeds_for_target[:2])
        scores = trainer.score([*itertools.chain(*lanes)], "validation")
    return np.reshape(scores, (len(BETAS), len(ETAS), len(RATES), -1)).mean(-1).tolist()


def beta_and_eta(saved: Saved) -> str:
    scores = saved.measured(f"{NAME}/beta_and_eta", validation_scores)
    rows = (
        [f"β = {beta:g}", *(f"{np.nanmin(rates):.3f} ({RATES[np.nanargmin(rates)]})" for rates in etas)]
        for beta, etas in zip(BETAS, scores, strict=True)
    )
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
    original = saved.standard("shared", NAME).to_dict()
    idea, baseline = (
        {"name": original[arm]["name"], **original[arm]["best_cfg"]} for arm in ("idea", "baseline")
    )
    carried = bench.Protocol(name="carried", trials=1, tuning_seeds=1, finalists=1)
    track = {"name": "sequence", "length": LONG}
    long = saved.run(f"{NAME}/longer", idea, track, baseline=baseline, protocol=carried, match="none")

    def row(length: int, content: dict) -> list[object]:
        scores = (number(content[arm]["mean"]) for arm in ("baseline", "idea"))
        confirmed = "yes" if content["mechanism_signature"]["confirmed"] else "no"
        return [length, *scores, *against(content["comparison"]), confirmed]

    header = ["Length", "Baseline MSE", "Idea MSE", *AGAINST, "Mechanism"]
    rows = row(32, original), row(LONG, long.to_dict())
    return table(
        "Trained at each length of `sequence`, with the settings that shared tuning chose at 32", header, rows
    )


QUESTIONS = (beta_and_eta, controller, longer)
