"""`--preview`: one run, what the kit reads from it, and what the whole experiment would take."""

from dataclasses import dataclass, replace

from bench.core.errors import InputError
from bench.core.record import Json, json_safe
from bench.core.text import counted, number
from bench.experiment.backends.programs.backend import ProgramPlan
from bench.experiment.backends.programs.preparation import prepared
from bench.experiment.backends.programs.session import duration, runner_for, runs_needed
from bench.report.document.blocks import Bullets, Document, Header, Row, Table
from bench.training.external.metrics import Metric
from bench.training.external.processes import Outcome
from bench.training.external.runner import Run, first_run_failed


@dataclass(frozen=True)
class Preview:
    command: str
    outcome: Outcome
    metrics: dict[str, str]  # for `select` and `score`, the value that was read, or why there is none
    is_sound: bool  # whether each option can be read
    runs: int
    seconds: float

    def to_dict(self) -> Json:
        figures = {
            name: {
                "last": each.recent[-1],
                "count": each.count,
                "min": each.least,
                "max": each.most,
                "line": each.line,
            }
            for name, each in self.outcome.series.items()
        }
        run = {"command": self.command, "run_s": self.outcome.seconds, "figures": figures}
        return json_safe({**run, **self.metrics, "runs": self.runs, "total_s": self.seconds})


def preview(plan: ProgramPlan) -> Preview:
    """Runs the idea once, in the middle of its ranges. A missing or ambiguous metric is shown, not raised."""
    backend, space = plan.backend, plan.idea.space
    rate = {"lr": float(f"{(space.rates[0] * space.rates[-1]) ** 0.5:.3g}")} if space.rates else {}
    runner = runner_for(replace(plan, cache=False))
    runner = replace(runner, sought=replace(runner.sought, is_required=False))
    # Both arms are set up as for the experiment, but people preview before they edit.
    with prepared(plan, may_be_same=True) as arms, runner.started() as start:
        ((run, outcome),) = start([Run(arms.idea, {"seed": plan.seeds[0], **space.start, **rate})])
    if outcome.failure:
        raise first_run_failed(run, outcome)
    asked = {
        "select": (backend.select, backend.selects_higher),
        "score": (backend.score, backend.higher_is_better),
    }
    found = {
        option: _reading(Metric.parse(text), higher, outcome)
        for option, (text, higher) in asked.items()
        if text
    }
    runs = sum(
        runs_needed(plan, each.space, plan.tuner.runs(each.space, len(plan.seeds)))
        for each in (plan.baseline, plan.idea)
    )
    metrics, is_sound = (
        {option: text for option, (text, _) in found.items()},
        all(ok for _, ok in found.values()),
    )
    return Preview(
        run.arm.shown(run.values), outcome, metrics, is_sound, runs, runs * outcome.seconds / backend.jobs
    )


def describe(result: Preview) -> Document:
    rows = [
        [name, number(each.recent[-1], 6), str(each.count), each.line]
        for name, each in result.outcome.series.items()
    ]
    nothing = Row("Output", "It gave no metric. See --read for a file, and --figure for a pattern.")
    cost = (
        f"{counted(result.runs, 'run')}, in about {duration(result.seconds)}, less those that are stored. "
        "A best rate outside the range, or --seeds auto, takes more."
    )
    facts = [Row(f"--{option}", text) for option, text in result.metrics.items()]
    return Document(
        "",
        [
            Header(f"One run took {number(result.outcome.seconds)} s.", result.command),
            Table([["metric", "last", "values", "line"], *rows]) if rows else Bullets([nothing]),
            Bullets([*facts, Row("Experiment", cost)]),
        ],
    )


def _reading(metric: Metric, higher_is_better: bool, outcome: Outcome) -> tuple[str, bool]:
    try:
        name = metric.whole_name(outcome.series)
    except InputError as error:
        return str(error), False
    if name is None:
        return f"It gave no metric named {metric.name!r}.", False
    rule = metric.better_rule(series := outcome.series[name], higher_is_better)
    advice = f" Its last value may mislead: consider {rule + metric.name!r}." * bool(rule)
    return f"{number(metric.value(series), 6)}, from {name!r}.{advice}", True
