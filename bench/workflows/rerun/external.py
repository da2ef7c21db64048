"""From the report of two commands to a plan. A command in a report runs only when the user says so."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from bench.core.errors import InputError
from bench.core.text import plain
from bench.experiment.backends.programs.request import ExternalPlan, make_plan
from bench.experiment.backends.programs.running import execute
from bench.report.provenance import Change, Provenance, changed
from bench.report.record import RunRecord
from bench.report.report import Report, record_of

FLAG = "--run-commands"


def require_consent(records: Iterable[RunRecord], is_given: bool) -> None:
    stored = [each for record in records if (each := record.provenance.external)]
    if any(each.kind != "command" for each in stored):
        raise InputError(
            "The arms were Python functions, which no report holds. Call bench.run_external again."
        )
    if stored and not is_given:
        commands = dict.fromkeys(plain(command) for each in stored for command in (each.baseline, each.idea))
        values = dict.fromkeys(
            plain(f"{key} in {axis}") for each in stored for key, axis in each.grid.items()
        )
        revisions = dict.fromkeys(
            plain(f"the baseline at commit {each.against}") for each in stored if each.against
        )
        lines = [*commands, *(f"with {each}" for each in (*values, *revisions))]
        raise InputError(
            f"A report never runs a command by itself. If you trust these, add {FLAG}, and they run in the "
            "current folder:\n  " + "\n  ".join(lines)
        )


def again(saved: RunRecord) -> tuple[list[Change], Report]:
    report = execute(_plan(saved, cache=False), progress=True)
    return list(_changes(saved.provenance, record_of(report).provenance)), report


def on_fresh_seeds(screened: RunRecord, seeds: Sequence[int]) -> Report:
    def require_same(now: Provenance) -> None:
        if edits := [edit.what for edit in _changes(screened.provenance, now)]:
            raise InputError(
                f"Changed since the screen: {', '.join(edits)}. The screen chose what was there before. "
                "Restore that, or screen the idea again."
            )

    return execute(_plan(screened, seeds=seeds), progress=True, check=require_same)


def _plan(record: RunRecord, **changes: Any) -> ExternalPlan:
    external, config = record.provenance.external, record.provenance.config
    assert external is not None
    asked: dict[str, Any] = {
        "against": external.against,
        "select": external.select,
        "score": record.metric,
        "higher_is_better": record.higher_is_better,
        "lr": external.lr or None,
        "grid": external.grid,
        "seeds": record.seeds,
        "trials": config.protocol.extras.get("trials"),
        "margin": config.margin,
        "name": record.idea.name,
        "watch": external.watch,
        "ignore": external.ignore,
        "timeout": external.timeout,
    }
    return make_plan(external.idea, external.baseline, **asked | changes)


def _changes(saved: Provenance, now: Provenance) -> Iterator[Change]:
    for part, role in (("model", "baseline"), ("idea", "idea")):
        yield from changed(f"files of the {role}", saved.file_hashes.get(part), now.file_hashes.get(part))
