"""Runs a screen's shortlist on fresh seeds, and saves the record after every candidate."""

import itertools
import sys
import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path

from bench.core.errors import InputError, require_count
from bench.core.text import plain
from bench.core.verdict import FAILED
from bench.report import files
from bench.report.failure import Failure
from bench.report.reading import REPORT, read_report
from bench.report.record import RunRecord
from bench.report.report import load, record_of
from bench.stats.comparison import ALPHA
from bench.stats.signflip import fewest_pairs
from bench.workflows.confirm import selection
from bench.workflows.confirm.record import PENDING, Candidate, Confirmation
from bench.workflows.confirm.screen import Screen, read_screen, warnings_of
from bench.workflows.rerun import request
from bench.workflows.rerun.rebuild import confirmed
from bench.workflows.saved_runs import SavedRun


def confirm(
    root: Path,
    named: request.NamedFiles,
    top: int | None,
    seeds: int | None,
    retune: bool | None = None,
    run_commands: bool = False,
) -> tuple[Path | None, Confirmation]:
    """Confirms the best ideas of the screen in `root`, and returns the confirmation's folder and record.

    The folder is None if no idea is worth a second run. If `retune` is None, a new confirmation tunes again,
    and an earlier one stands as it was run.
    """
    screen = read_screen(root)
    chosen = selection.shortlist(screen.runs, top)
    wanted = Confirmation(
        screened=len(screen.runs),
        seeds=[],
        retuned=retune is not False or any(run.record.idea.per_seed_cfg for run in chosen),
        candidates=[_candidate(screen, run) for run in chosen],
        warnings=list(warnings_of(screen, chosen)),
    )
    if not chosen:
        return None, wanted
    count = _seed_count(len(chosen), seeds)
    alike = {at: old for at, old in screen.earlier.items() if retune is None or old.retuned == wanted.retuned}
    same = [at for at, old in alike.items() if _is_same(old, screen, chosen, count)]
    folder = max(same, key=lambda at: alike[at].retuned, default=None)
    record = screen.earlier[folder] if folder else wanted
    results = [_finished(folder, record, candidate) if folder else None for candidate in record.candidates]
    waiting = [at for at, result in enumerate(results) if result is None]
    request.require_consent([chosen[at].record for at in waiting], run_commands)
    found = request.files_for((need for at in waiting for need in request.needs(chosen[at].record)), named)
    if folder is None:
        folder, record = _begin(screen, wanted, count)
    elif not waiting:
        print("This shortlist has been run already. Its result stands:", file=sys.stderr, flush=True)
    # A candidate that killed the process last time goes last, so that it cannot keep the others from running.
    for at in sorted(waiting, key=lambda at: record.candidates[at].attempts):
        candidate = wanted.candidates[at].replace(attempts=record.candidates[at].attempts + 1)
        record = record.with_candidate(at, candidate)
        record.save(folder)
        print(
            plain(f"Candidate {at + 1} of {len(chosen)}: {chosen[at].record.title}"),
            file=sys.stderr,
            flush=True,
        )
        try:
            results[at] = _run(chosen[at], found, record, folder / candidate.place)
        except Exception as error:
            if not isinstance(error, InputError):
                traceback.print_exc()
            # With a record of its own, the board shows it and counts it in the correction too.
            failure = Failure.from_error(chosen[at].record.provenance.config.to_dict(), error)
            failure.try_to_save(folder / candidate.place)
            record = record.with_candidate(at, candidate.replace(outcome=FAILED, error=failure.message))
        record = _judged(record, results)
        record.save(folder)
    return folder, _judged(record, results)


def _candidate(screen: Screen, run: SavedRun) -> Candidate:
    return Candidate(
        idea=run.record.idea.name,
        track=run.record.track,
        place=screen.place_of(run),
        screen_experiment=run.record.provenance.experiment,
        screen_delta=run.record.comparison.delta_mean,
    )


def _seed_count(candidates: int, asked: int | None) -> int:
    if asked is None:
        return selection.seed_count(candidates)
    require_count(f"For a shortlist of {candidates}, --seeds", asked, least=fewest_pairs(ALPHA / candidates))
    if asked > selection.BLOCK:
        raise InputError(f"--seeds is a count, of at most {selection.BLOCK}.")
    return asked


def _is_same(earlier: Confirmation, screen: Screen, chosen: Sequence[SavedRun], seeds: int) -> bool:
    """Whether an earlier confirmation has this shortlist and number of seeds.

    A finished one counts too: asking again must not be a way to draw seeds until an idea passes.
    """
    return (len(earlier.candidates), len(earlier.seeds)) == (len(chosen), seeds) and all(
        candidate.place == screen.place_of(run) and candidate.is_from(run.record)
        for candidate, run in zip(earlier.candidates, chosen, strict=True)
    )


def _begin(screen: Screen, wanted: Confirmation, count: int) -> tuple[Path, Confirmation]:
    folder = files.first_free(map(screen.folder_of, itertools.count(screen.next_number)))
    experiments = [candidate.screen_experiment for candidate in wanted.candidates]
    return folder, wanted.replace(seeds=selection.fresh_seeds(experiments, count, screen.used_seeds))


def _finished(folder: Path, record: Confirmation, candidate: Candidate) -> RunRecord | None:
    if candidate.outcome in (PENDING, FAILED):
        return None
    try:
        run = read_report(folder / candidate.place / REPORT)
    except InputError:
        return None
    return run if run.seeds == record.seeds else None


def _run(
    screened: SavedRun, found: Mapping[request.Need, Path], record: Confirmation, folder: Path
) -> RunRecord:
    match = screened.record.provenance.config.match
    # A screen may skip the matching of costs to save time, but a claim needs it.
    changed = {"seeds": record.seeds, "match": "auto" if match == "none" else match}
    config = request.config_with(screened.record, found) | changed
    if screened.record.changes is None:  # release 0.1, where ablate=false was the default and no one's choice
        config["ablate"] = config["ablate"] or None
    report = confirmed(load(screened.path), config, record.retuned)
    report.save(folder)
    return record_of(report)


def _judged(record: Confirmation, results: Sequence[RunRecord | None]) -> Confirmation:
    for at, (run, decision) in enumerate(
        zip(results, selection.decide(results, record.screened), strict=True)
    ):
        if run is not None:
            test = {"delta_mean": run.comparison.delta_mean, "p_value": run.comparison.p_value}
            ran = record.candidates[at].replace(device=run.provenance.device.name or None)
            record = record.with_candidate(at, ran.replace(**test, **vars(decision)))
    return record
