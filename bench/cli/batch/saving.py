"""Finds a folder for a result, since one that took hours must not be lost for want of one."""

import time
from pathlib import Path

from bench.core.errors import InputError
from bench.report import files
from bench.report.record import Report
from bench.report.view import View

DEFAULT_OUT = Path("runs")


def default_folder(name: str) -> Path:
    return files.new_folder(DEFAULT_OUT / f"{files.folder_name(name)}-{time.strftime('%Y%m%d-%H%M%S')}")


def save_somewhere(report: Report, wanted: Path | None) -> tuple[Path, InputError | None]:
    """The folder that took the report, and why `wanted` did not, although it was free when the run began."""
    obstacle, content = None, report.to_dict()
    if wanted is not None:
        try:
            return report.save(wanted), None
        except InputError as error:
            obstacle = error
    try:
        return report.save(default_folder(f"{View(content).idea['name']}-{content['track']}")), obstacle
    except InputError as error:
        raise obstacle or error from None
