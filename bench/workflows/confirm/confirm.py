"""Runs a screen's shortlist on fresh seeds, and keeps the record true after every candidate."""

import itertools
import sys
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from bench.cli.batch import job
from bench.core.errors import InputError, require_count
from bench.core.record import Json
from bench.core.text import plain
from bench.report import files
from bench.report.failure import failure_from
from bench.report.fields import number_at
from bench.report.reading import read_report
from bench.report.view import View
from bench.stats.contrast import ALPHA
from bench.stats.signflip import fewest_pairs
from bench.workflows.board.collect import Run
from bench.workflows.confirm import selection
from bench.workflows.confirm.record import FAILED, PENDING, Candidate, Confirmation
from bench.workflows.confirm.screen import Screen, cautions, read_screen
from bench.workflows.rerun import request


def confirm(
    root: Path, named: request.Named, top: int | None, seeds: int | None
) -> tuple[Path | None, Confirmation]:
    """The record, and the folder that holds it; None where no idea is worth a second run."""
    screen = read_screen(root)
    chosen = selection.shortlist(screen.runs, top)
    wanted = Confirmation(
        screened=len(screen.runs),
        seeds=(),
        candidates=tuple(_candidate(screen, run) for run in chosen),
        warnings=tuple(cautions(screen, chosen)),
    )
    if not chosen:
        return None, wanted
    count = _seed_count(len(chosen), seeds)
    folder = next((at for at, old in screen.earlier.items() if _is_same(old, wanted, count)), None)
    record = screen.earlier[folder] if folder else wanted
    reports = [_finished(folder, record, candidate) if folder else None for candidate in record.candidates]
    views = {at: View(run.content) for at, run in enumerate(chosen) if reports[at] is None}
    found = request.files_for((need for view in views.values() for need in request.needs(view)), named)
    if folder is None:
        folder, record = _begin(screen, wanted, count)
    elif not views:
        print("This shortlist has been run already. Its result stands:", file=sys.stderr, flush=True)

    # One that ended the process last time goes last, so that it cannot keep the others from running.
    for at in sorted(views, key=lambda at: record.candidates[at].attempts):
        candidate = replace(wanted.candidates[at], attempts=record.candidates[at].attempts + 1)
        record = _with(record, at, **vars(candidate))
        record.save(folder)
        print(plain(f"Candidate {at + 1} of {len(chosen)}: {views[at].title}"), file=sys.stderr, flush=True)
        try:
            reports[at] = _run(views[at], found, record.seeds, folder / candidate.place)
        except Exception as error:
            if not isinstance(error, InputError):
                traceback.print_exc()
            # With a record of its own, the board shows it and counts it in the correction too.
            attempt = job.Job(config=request.stored_config(views[at]), folder=folder / candidate.place)
            job.record(attempt, failure := attempt.failure(*failure_from(error)))
            record = _with(record, at, outcome=FAILED, error=failure.message)
        record = _judged(record, reports)
        record.save(folder)
    return folder, _judged(record, reports)


def _candidate(screen: Screen, run: Run) -> Candidate:
    view = View(run.content)
    return Candidate(
        idea=str(view.idea["name"]),
        track=str(view.content.get("track")),
        place=screen.place_of(run),
        screen_experiment=str(view.experiment),
        screen_delta=number_at(view.comparison, "delta_mean"),
    )


def _seed_count(candidates: int, asked: int | None) -> int:
    if asked is None:
        return selection.seed_count(candidates)
    require_count(f"For a shortlist of {candidates}, --seeds", asked, least=fewest_pairs(ALPHA / candidates))
    if asked > selection.BLOCK:
        raise InputError(f"--seeds is a count, of at most {selection.BLOCK}.")
    return asked


def _is_same(earlier: Confirmation, wanted: Confirmation, seeds: int) -> bool:
    """Finished ones count too: asking again must not be a way to draw seeds until an idea passes."""
    old, new = ([(c.place, c.screen_experiment) for c in each.candidates] for each in (earlier, wanted))
    return old == new and len(earlier.seeds) == seeds


def _begin(screen: Screen, wanted: Confirmation, count: int) -> tuple[Path, Confirmation]:
    for number in itertools.count(screen.next_number):
        folder = screen.folder_of(number)
        try:
            folder.mkdir()
            break
        except FileExistsError:
            continue  # another process has just taken it
        except OSError as error:
            raise InputError(f"Cannot write to {screen.folder}: {error.strerror}.") from None
    experiments = [candidate.screen_experiment for candidate in wanted.candidates]
    return folder, replace(wanted, seeds=selection.fresh_seeds(experiments, count, screen.used_seeds))


def _finished(folder: Path, record: Confirmation, candidate: Candidate) -> Json | None:
    if candidate.outcome in (PENDING, FAILED):
        return None
    try:
        content = read_report(folder / candidate.place / files.REPORT)
    except InputError:
        return None
    return content if View(content).seeds == list(record.seeds) else None


def _run(screened: View, found: Mapping[request.Need, Path], seeds: Sequence[int], folder: Path) -> Json:
    config = {**request.config_with(screened, found), "seeds": seeds}
    if config.get("match") == "none":  # a screen may skip it to save time, but a claim needs it
        config["match"] = "auto"

    from bench.experiment.running import execute  # with it comes JAX
    from bench.workflows.rerun.rebuild import plan_frozen

    report = execute(plan_frozen(screened, config), progress=True)
    report.save(folder)
    return report.to_dict()


def _judged(record: Confirmation, reports: Sequence[Json | None]) -> Confirmation:
    for at, (content, decision) in enumerate(zip(reports, selection.decide(reports), strict=True)):
        if content is not None:
            figures = {key: number_at(content["comparison"], key) for key in ("delta_mean", "p_value")}
            record = _with(record, at, **figures, **vars(decision))
    return record


def _with(record: Confirmation, at: int, **changes: object) -> Confirmation:
    candidates = list(record.candidates)
    candidates[at] = replace(candidates[at], **changes)  # type: ignore[arg-type]
    return replace(record, candidates=tuple(candidates))
