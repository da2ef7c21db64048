"""A folder of saved runs as a confirmation sees it: what may be a candidate, and which seeds are spent."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.core.errors import InputError
from bench.core.verdict import DROPPED, FAILED
from bench.core.warning import ResultWarning
from bench.report.record import RunRecord
from bench.report.terms import terms_of
from bench.workflows.confirm.record import CONFIRMATION, Confirmation, read_confirmation
from bench.workflows.rerun.request import stored_config
from bench.workflows.saved_runs import SavedRun, collect, place_of

_FOLDER = re.compile(r"confirmation-(\d{1,5})")


@dataclass(frozen=True)
class Screen:
    folder: Path
    runs: Sequence[SavedRun]  # those that may be confirmed
    left_out: Counter[str]  # the others, by reason
    used_seeds: frozenset[int]
    earlier: dict[Path, Confirmation]
    unreadable: list[str]  # why an earlier confirmation's record cannot be read, for each such
    next_number: int

    def place_of(self, run: SavedRun) -> str:
        """A run's path within the screen. It comes from where the file was found, never from its content."""
        return place_of(run.path).relative_to(self.folder).as_posix()

    def folder_of(self, number: int) -> Path:
        return self.folder / f"confirmation-{number}"


def read_screen(folder: Path) -> Screen:
    found = collect(folder)
    screened = [run for run in found.runs if not (run.study or run.record.provenance.frozen)]
    obstacles = [_obstacle(run.record) for run in screened]
    left_out = Counter(filter(None, obstacles))
    ended = (each.failure for each in found.failures if not each.study)
    left_out += Counter(DROPPED if failure.is_dropped else FAILED for failure in ended)
    left_out += Counter(unreadable=len(found.unreadable))
    runs = [run for run, obstacle in zip(screened, obstacles, strict=True) if not obstacle]
    if not runs:
        others = f" Left out: {_counted(left_out)}." if left_out else ""
        raise InputError(f"{folder} holds no run to confirm.{others} Give the `out` folder of a screen.")

    numbered = {path: int(name[1]) for path in folder.iterdir() if (name := _FOLDER.fullmatch(path.name))}
    # A part of this screen may have been confirmed by itself, further down.
    below = {
        above for run in found.runs if run.study for above in run.path.parents if folder in above.parents
    }
    earlier, unreadable = {}, []
    for path in sorted({*numbered, *below}):
        try:
            if (path / CONFIRMATION).is_file():
                earlier[path] = read_confirmation(path / CONFIRMATION)
        except InputError as error:
            unreadable.append(str(error))
    used = [seed for record in earlier.values() for seed in record.seeds]
    for run in found.runs:
        used += [*run.record.seeds, *run.record.protocol.tuning_seeds]
    next_number = 1 + max(numbered.values(), default=0)
    return Screen(folder, runs, left_out, frozenset(used), earlier, unreadable, next_number)


def warnings_of(screen: Screen, chosen: Sequence[SavedRun]) -> Iterator[ResultWarning]:
    """Warnings about what the correction over one shortlist does not cover."""
    runs = [run.record for run in chosen]
    tried = [each for record in screen.earlier.values() for each in record.candidates]
    if again := [run.idea.name for run in runs if any(each.is_from(run) for each in tried)]:
        yield ResultWarning(
            "tried_before",
            f"An earlier confirmation here had {', '.join(dict.fromkeys(again))} too. Each try is a further "
            "chance of a false result, so report them all.",
        )
    for reason in screen.unreadable:
        yield ResultWarning("tried_before", f"An earlier confirmation may have had the same ideas. {reason}")
    if fixed := [run.track for run in runs if run.data or terms_of(run).track is None]:
        yield ResultWarning(
            "same_test_data",
            f"On {', '.join(dict.fromkeys(fixed))} the data is your own. Where it is fixed, new seeds meet "
            "the test examples that the shortlist was chosen on, so luck with those is not corrected.",
        )
    unchecked = [
        run
        for run in runs
        if not (
            run.provenance.programs_are_comparable and run.idea.program_hash and run.baseline.program_hash
        )
    ]
    if objects := [run.idea.name for run in unchecked if run.provenance.python_objects]:
        yield ResultWarning(
            "unchecked_source",
            f"{', '.join(dict.fromkeys(objects))} ran with Python objects, so nothing shows that the files "
            "named in their place hold the same code.",
        )
    if screen.left_out:
        yield ResultWarning("left_out", f"Runs that could not be candidates: {_counted(screen.left_out)}.")


def _obstacle(run: RunRecord) -> str | None:
    if run.is_version_1 or run.protocol.select_on == "test":
        return "tuned on test data"
    if run.is_invalid:
        return "invalid"
    if run.provenance.is_of_functions:
        return "of Python functions"
    try:
        stored_config(run)
    except InputError:
        return "unreadable"
    return None


def _counted(reasons: Counter[str]) -> str:
    return ", ".join(f"{count} {reason}" for reason, count in reasons.items())
