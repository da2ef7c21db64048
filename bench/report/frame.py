"""A report as a tidy table: one row for each arm and seed."""

from typing import TYPE_CHECKING

from bench.report.fields import list_at, number_at, object_at, scores_at
from bench.report.view import View

if TYPE_CHECKING:
    import pandas

COLUMNS = ("track", "arm", "name", "seed", "score", "diverged", "lr", "params", "flops", "step_s")


def frame_of(view: View) -> "pandas.DataFrame":
    try:
        import pandas
    except ImportError:
        raise ImportError("A DataFrame needs pandas. Install it with `pip install pandas`.") from None

    rows = [
        (
            view.content.get("track"),
            role,
            arm.get("name"),
            seed,
            score,
            seed in list_at(arm, "diverged"),
            number_at(object_at(arm, "best_cfg"), "lr"),
            *(arm.get(cost) for cost in COLUMNS[-3:]),
        )
        for role, arm in view.roles.items()
        for seed, score in zip(view.seeds, scores_at(arm), strict=False)
    ]
    return pandas.DataFrame(rows, columns=list(COLUMNS))
