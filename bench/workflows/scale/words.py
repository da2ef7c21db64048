"""A scaling study in sentences and table rows, as plain text."""

import math
from collections.abc import Callable

from bench.core.text import counted, number, p_text, readable_size, with_spread
from bench.workflows.scale.record import PENDING, ROLES, SIZES, Cost, Point, Scaling


def title(record: Scaling) -> str:
    idea, baseline = record.names["idea"], record.names["baseline"]
    return f"{idea} and {baseline} on {record.track}, against {SIZES[record.over]}"


def cost_note(record: Scaling) -> str:
    setting = "where tuning starts" if record.cost_only else "that tuning chose"
    return (
        f"Costs are of one seed alone on one device ({record.provenance['device']['kind']}), in batches of "
        f"{record.batch_size}, at the setting {setting}. A training's time is a step's "
        "times the steps. Memory includes the training set."
    )


def score_note(record: Scaling) -> str:
    return (
        f"Test {record.metric}, mean ± standard deviation over the seeds; {record.metric_direction}. "
        f"Each size is tuned alone; Holm's correction is over {counted(len(record.points), 'size')}."
    )


def score_table(record: Scaling) -> list[list[str]]:
    rows = [
        [record.over, *(record.names[role] for role in ROLES), "verdict", "p", "p after Holm", "warnings"]
    ]
    for point in record.points:
        scores = (point.arms[role].score for role in ROLES)
        rows.append(
            [
                f"{point.value:,}",
                *(with_spread(score.mean, score.std) if score else "" for score in scores),
                point.practical_verdict or point.status,
                p_text(point.p_value),
                p_text(point.p_holm),
                ", ".join(point.warnings),
            ]
        )
    return rows


def cost_table(record: Scaling) -> list[list[str]]:
    titles = "params", "MFLOP/step", "ms/step", "CPU ms/step", "s/training", "memory", "without data"
    rows = [[record.over, "arm", *titles]]
    for role in ROLES:
        rows += [[f"{point.value:,}", record.names[role], *_costs(point, role)] for point in record.points]
    return rows


def _costs(point: Point, role: str) -> list[str]:
    if (cost := point.arms[role].cost) is None:
        return [point.status, *[""] * 6]
    figures = cost.flops / 1e6, cost.step_s * 1e3, cost.step_cpu_s * 1e3, cost.step_s * point.steps
    sizes = (
        "n/a" if size is None else readable_size(size) for size in (cost.memory_bytes, working_bytes(cost))
    )
    return [f"{cost.params:,}", *map(number, figures), *sizes]


def working_bytes(cost: Cost) -> int | None:
    return None if cost.memory_bytes is None else max(cost.memory_bytes - cost.data_bytes, 0)


def growth(record: Scaling) -> list[tuple[str, str]]:
    """For each arm, the powers of the size between its last two points, where overheads matter least."""
    lines = []
    for role in ROLES:
        costs = [(point, cost) for point in record.points if (cost := point.arms[role].cost)][-2:]
        if len(costs) < 2:
            continue
        powers = [
            f"{name} as {record.over}^{power:.1f}"
            for name, figure in _GROWING.items()
            if (power := _power(costs, figure)) is not None
        ]
        span = f"From {costs[0][0].value:,} to {costs[1][0].value:,}"
        lines.append((record.names[role], f"{span}: {', '.join(powers)}."))
    return lines


_GROWING: dict[str, Callable[[Point, Cost], float | None]] = {
    "training time grows": lambda point, cost: cost.step_s * point.steps,
    "memory without data": lambda point, cost: working_bytes(cost),
}


def _power(costs: list[tuple[Point, Cost]], figure: Callable[[Point, Cost], float | None]) -> float | None:
    low, high = (figure(*each) for each in costs)
    if not low or not high:
        return None
    return round(math.log(high / low) / math.log(costs[1][0].value / costs[0][0].value), 1) + 0.0


def gaps(record: Scaling) -> list[tuple[str, str]]:
    """A label and a sentence for whatever is missing."""
    lines = [
        (
            obstacle.status.capitalize(),
            f"At {record.over} {point.value:,}: {' '.join(obstacle.message.split())}",
        )
        for point in record.points
        for obstacle in point.obstacles
    ]
    waiting = ", ".join(str(point.value) for point in record.points if point.status == PENDING)
    return lines + ([("Unfinished", f"Not measured yet: {record.over} {waiting}.")] if waiting else [])
