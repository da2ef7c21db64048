"""Does `symplectic` do better at equal cost, with more substeps, or over a long rollout?"""

from collections.abc import Iterator

import numpy as np

from bench.core.text import number

from .saved import SHORT, Saved, chosen
from .tables import AGAINST, against, at_equal_cost, table

NAME = "symplectic"
HORIZON = 200  # 100 s, or about 45 swings
STEPS_SHOWN = (1, 10, 50, HORIZON)
PENDULUMS = {"damped": {}, "undamped": {"damping": 0.0, "torque": 0.0}}


def cost(saved: Saved) -> str:
    report = saved.run(f"{NAME}/cost", NAME, "dynamics", **SHORT | {"match": "flops"})
    return at_equal_cost("On `dynamics`, under `short`", report.to_dict())


def substeps(saved: Saved) -> str:
    tuned = chosen(saved.standard("shared", NAME), "step")["step"]

    def row(count: int, step: float) -> list[object]:
        idea = {"name": NAME, "substeps": count, "step": step}
        content = saved.run(f"{NAME}/substeps/{count}_{step}", idea, "dynamics", **SHORT).to_dict()
        figures = content["idea"]["flops"] / 1e6, content["idea"]["mean"]
        return [count, step, *map(number, figures), *against(content["comparison"])]

    # The same time for each input in finer steps, and then twice the time.
    rows = row(1, tuned), row(2, tuned / 2), row(4, tuned / 4), row(2, tuned)
    header = ["`substeps`", "`step`", "MFLOP a step", "MSE", *AGAINST]
    return table("Against `rnn_small` on `dynamics`, under `short`", header, rows)


def rollout(saved: Saved) -> str:
    def rows(pendulum: str) -> Iterator[list[str]]:
        track = {"name": "rollout", "horizon": HORIZON, **PENDULUMS[pendulum]}
        content = saved.run(f"{NAME}/rollout/{pendulum}", NAME, track, **SHORT).to_dict()
        for arm in ("baseline", "idea"):
            readings = content["readings"]["arms"][arm]
            errors, energy_error = (
                np.nanmedian(np.array(readings[name], float), axis=0)
                for name in ("error", "final energy error")
            )
            yield [
                pendulum if arm == "baseline" else "",
                f"`{content[arm]['name']}`",
                *(number(errors[step - 1], 2) for step in STEPS_SHOWN),
                f"{energy_error:.1%}",
                number(content[arm]["mean"]),
                *against(content["comparison"] if arm == "idea" else None),
            ]

    header = ["Pendulum", "Model", *(f"Step {step}" for step in STEPS_SHOWN), "Energy error", "MSE", *AGAINST]
    title = (
        f"`rollout` for {HORIZON} steps, under `short`; errors at a step and of the last energy are medians"
    )
    return table(title, header, (row for pendulum in PENDULUMS for row in rows(pendulum)))


QUESTIONS = (cost, substeps, rollout)
