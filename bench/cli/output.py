"""Where the command line puts its results: standard output, and a folder that can take them."""

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from bench.cli.streams import print_error
from bench.core.errors import InputError
from bench.core.record import Json, dumps
from bench.core.text import plain
from bench.report import files
from bench.report.description import describe
from bench.report.document import terminal
from bench.report.document.blocks import Document
from bench.report.report import Report, record_of

DEFAULT_OUT = Path("runs")


def show(document: Document, content: Json, as_json: bool, closing: str = "") -> None:
    """Prints a result for people or as JSON. `closing` is a last line for people."""
    if as_json:
        print(dumps(content), end="")
    else:
        terminal.show(document)
        print(f"\n{plain(closing)}\n" * bool(closing), end="")


def print_result(result: Any, as_json: bool) -> None:
    """Prints a result of the Python interface: its summary, or its `to_dict` as JSON."""
    terminal.tolerate_any_letter()
    print(dumps(result.to_dict()).rstrip() if as_json else result)


def show_report(report: Report, folder: Path, as_json: bool) -> None:
    record = record_of(report)
    show(
        describe(record),
        report.to_dict(),
        as_json,
        f"Saved in {folder}, after {record.timing.total_s:.0f} s.",
    )


@contextlib.contextmanager
def printing_aside(as_json: bool) -> Iterator[None]:
    """Keeps what the user's code or a compiled library prints out of the JSON."""
    with contextlib.ExitStack() as stack:
        if as_json:
            sys.stdout.flush()
            stack.callback(os.close, kept := os.dup(1))
            stack.callback(os.dup2, kept, 1)
            os.dup2(2, 1)
            stack.enter_context(contextlib.redirect_stdout(sys.stderr))
        yield


def default_folder(name: str) -> Path:
    return files.new_folder(DEFAULT_OUT / f"{files.folder_name(name)}-{time.strftime('%Y%m%d-%H%M%S')}")


def save_somewhere(
    report: Report, wanted: Path | None, save: Callable[[Report, Path], Path] = Report.save
) -> tuple[Path, InputError | None]:
    record = record_of(report)
    return in_some_folder(lambda folder: save(report, folder), wanted, f"{record.idea.name}-{record.track}")


def save_report(report: Report, wanted: Path | None) -> tuple[Path, bool]:
    """Saves a report, and returns its folder and whether `wanted` refused it, which it prints as an error."""
    folder, obstacle = save_somewhere(report, wanted)
    if obstacle:
        print_error(displaced_message(obstacle, folder))
    return folder, obstacle is not None


def displaced_message(obstacle: InputError, folder: Path) -> str:
    return f"{obstacle} This run's report is in {folder}."


def in_some_folder(
    save: Callable[[Path], Path], wanted: Path | None, name: str
) -> tuple[Path, InputError | None]:
    """The folder that took a result, and why `wanted` did not, although it was free when the run began.

    A result that took hours must not be lost for lack of a folder.
    """
    obstacle = None
    if wanted is not None:
        try:
            return save(wanted), None
        except InputError as error:
            obstacle = error
    try:
        return save(default_folder(name)), obstacle
    except InputError as error:
        raise obstacle or error from None
