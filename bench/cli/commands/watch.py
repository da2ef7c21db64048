"""`python -m bench watch`: a verdict at each save of an idea."""

import itertools
import shutil
import sys
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from bench.cli import arguments
from bench.cli.batch.reads import Stamp, changed, stamps_of
from bench.cli.output import DEFAULT_OUT, default_folder, show
from bench.cli.streams import output_error, print_error
from bench.cli.tasks import config_of_one
from bench.core import catalog
from bench.core.errors import InputError
from bench.core.files import user_path
from bench.core.record import Json, dumps
from bench.core.text import number, p_text, plain, some
from bench.report import files, summary
from bench.report.description import describe
from bench.report.document.blocks import Cell, Document, Section, Table, note, verdict_cell
from bench.report.failure import Failure
from bench.report.reading import read_saved
from bench.report.record import RunRecord
from bench.report.report import Report, record_of

HELP = """\
usage: python -m bench watch +idea=FILE [key=value ...] [--config-dir DIR] [--json]

Runs the experiment at each save of the idea, or of a module or data file that it reads, and shows each
verdict beside the last one. Shapes and causality are checked before training, and the rest of
`bench check` follows the verdict. A save stops whatever is running, and after an error the command goes
on watching. Settings are those of a run:

  python -m bench watch +idea=mine.py track=dynamics protocol=fast

Each report is saved in a numbered folder under `out`. With --json, each report or failure is printed as
JSON. Ctrl-C ends the command.

Many looks at the same seeds are exploration: sooner or later an edit wins by luck. To keep or discard
edits with a bound on false keeps, use `pairedbench gate`.
"""
EXPLORATION = (
    "Repeated looks at the same seeds are exploration, and p does not count them. To keep or discard edits "
    "with a bound on false keeps, use `pairedbench gate`."
)
POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Look:
    """One experiment of a watch that reached a verdict."""

    folder: Path
    record: RunRecord


def main(argv: list[str]) -> int:
    if not argv or {"-h", "--help"} & set(argv):
        print(HELP, end="")
        return 0
    given = arguments.parse(argv)
    if given.multirun or given.show_config:
        raise InputError("watch takes one idea and one track, and neither -m nor --cfg.")
    config = config_of_one(given, "watch")
    out = user_path(str(config["out"])) if config.get("out") else None
    files.require_writable(out or DEFAULT_OUT)
    root, last = out or default_folder(f"watch-{Path(config['idea']['name']).stem}"), None
    for folder, result in _results(given, config, root):
        if isinstance(result, Failure):
            print_error(result.message)
            print(dumps(result.to_dict()) * given.as_json, end="")
        else:
            look = Look(folder, record_of(result))
            show(_described(look, last), result.to_dict(), given.as_json, f"Saved in {folder}.")
            last = look
        if output_error():  # nobody is reading any more
            break
    return 0


def _results(given: arguments.Arguments, config: Json, root: Path) -> Iterator[tuple[Path, Report | Failure]]:
    """The outcome of each version of the files, unless a later save has overtaken it."""
    from bench.cli.batch.supervisor import Supervisor  # with it comes JAX
    from bench.cli.batch.worker import BatchJob

    with Supervisor() as supervisor:
        while True:
            stamps, modules = stamps_of(_named_files(given, config)), _modules_beside(config)
            folder = files.first_free(root / f"{count:03}" for count in itertools.count(1))
            result: Report | Failure | None
            try:
                config = config_of_one(given, "watch")  # its YAML files may have changed
                experiment = {key: own for key, own in config.items() if key not in arguments.BATCH_SETTINGS}
                job = BatchJob(config=experiment, folder=folder, is_watched=True)
                result = supervisor.run(job, stamps) or Report(read_saved(folder).content)
            except InputError as error:
                result = Failure.from_error(config, error)
            if changed(stamps):
                shutil.rmtree(folder, ignore_errors=True)  # made just now, for a version that is gone
            else:
                yield folder, result
            if isinstance(result, Report) and not changed(stamps):
                # The whole check takes half as long as a verdict, so the verdict does not wait for it.
                fault = supervisor.run(replace(job, only_checks=True), stamps)
                if fault and not changed(stamps):
                    yield folder, fault
            supervisor.start()
            if not changed(stamps):
                _say("Watching for a save. Ctrl-C ends it.")
            # The cure for an error may be a module that did not exist, or was never reached.
            while not changed(stamps) and (isinstance(result, Report) or _modules_beside(config) == modules):
                time.sleep(POLL_SECONDS)
            _say(f"\n{some([Path(file).name for file in changed(stamps)] or ['A module'])} changed.")
            _await_quiet(stamps)


def _named_files(given: arguments.Arguments, config: Json) -> list[Path]:
    """The files that the command line names. A compiled library may read them without Python's knowledge."""
    values = [value for group in ("idea", "model", "track") for value in config.get(group, {}).values()]
    paths = [user_path(value) for value in values if isinstance(value, str)]
    configs = given.config_dir.rglob("*.yaml") if given.config_dir else ()
    return [*(path for path in paths if path.suffix and not path.is_dir()), *configs]


def _modules_beside(config: Json) -> dict[str, Stamp]:
    """The modules beside the user's files, and in the packages there."""
    names = (config.get(group, {}).get("name", "") for group in ("idea", "model", "track"))
    folders = {user_path(name).parent for name in names if catalog.is_file_name(name)}
    return stamps_of(
        file for folder in folders for depth in ("*.py", "*/*.py") for file in folder.glob(depth)
    )


def _await_quiet(stamps: Mapping[str, Stamp]) -> None:
    """Waits until the files rest, since an editor may empty a file and then write it."""
    while True:
        stamps = stamps_of(stamps)
        time.sleep(POLL_SECONDS)
        if not changed(stamps):
            return


def _described(look: Look, last: Look | None) -> Document:
    rows: list[list[Cell]] = [["", "verdict", "idea", "baseline", "ratio", "p", "folder"], _row("now", look)]
    rows += [_row("before", last)] if last else []
    report = describe(look.record)
    return Document(report.title, [*report.blocks, Section("Saves", [Table(rows), note(EXPLORATION)])])


def _row(label: str, look: Look) -> list[Cell]:
    record, verdict = look.record, look.record.verdict.practical
    return [
        label,
        verdict_cell(verdict, verdict + ", in doubt" * bool(record.doubts)),
        *(summary.score(arm) for arm in (record.idea, record.baseline)),
        number(record.comparison.ratio),
        p_text(record.comparison.p_value),
        look.folder.name,
    ]


def _say(message: str) -> None:
    print("\n".join(map(plain, message.split("\n"))), file=sys.stderr, flush=True)
