"""`failure.json`: what a batch keeps in place of a report, for an experiment that gave none."""

import contextlib
import os
import traceback
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field

from bench.core.errors import Dropped, InputError, Unloadable, is_exhaustion
from bench.core.record import Json, Record, dumps, json_safe
from bench.core.text import one_line, plain
from bench.core.verdict import DROPPED
from bench.report import files
from bench.report.provenance import Config
from bench.report.reading import REPORT

FAILURE = "failure.json"
FAILURE_VERSION = 1


class Failure(Record):
    failure_version: int = FAILURE_VERSION
    idea: str  # the name of its file, since it may never have loaded
    track: str
    reason: str  # import, error, timeout, memory, crash or dropped
    message: str
    details: str = ""  # a traceback, or the last lines of a process that died
    config: Json  # as it was asked for, so it may lack defaults or be the very cause
    patch: Annotated[str, Field(exclude_if=lambda patch: not patch)] = ""  # from `script --against`

    @classmethod
    def of(cls, config: Json, reason: str, message: str, details: str = "") -> Self:
        """The failure of the experiment that `config` asks for, under the command line's keys."""
        idea, track = (Path(config[group]["name"]).stem for group in ("idea", "track"))
        return cls(
            idea=idea, track=track, reason=reason, message=message, details=details, config=json_safe(config)
        )

    @classmethod
    def from_error(cls, config: Json, error: BaseException) -> Self:
        if isinstance(error, Dropped):
            return cls.of(config, DROPPED, str(error))
        reason = "memory" if is_exhaustion(error) else "import" if isinstance(error, Unloadable) else "error"
        message = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        return cls.of(config, reason, message, "".join(traceback.format_exception(error)))

    @property
    def is_dropped(self) -> bool:
        """Whether the experiment was stopped early on request, and nothing went wrong."""
        return self.reason == DROPPED

    @property
    def outcome(self) -> str:
        return DROPPED if self.is_dropped else f"failed ({one_line(self.reason, 20)})"

    @property
    def asked(self) -> Config:
        return Config.parse(self.config, FAILURE, lenient=True)

    def save(self, folder: Path) -> None:
        """Writes `failure.json`, unless the folder holds a report or an unrelated file of that name."""
        path = folder / FAILURE
        with files.locked(folder):
            if not os.path.lexists(folder / REPORT) and (_is_failure(path) or not os.path.lexists(path)):
                files.write_files(folder, {FAILURE: dumps(self.to_dict())})

    def try_to_save(self, folder: Path) -> None:
        """Saves the failure if the disk allows. A batch's summary and exit status report it anyway."""
        with contextlib.suppress(InputError):
            self.save(folder)


def read_failure(path: Path) -> Failure:
    return Failure.parse(files.read_versioned(path, "failure_version", FAILURE_VERSION), plain(path))


def remove_failure(folder: Path) -> None:
    """Removes a folder's `failure.json`, but not an unrelated file of that name."""
    if _is_failure(folder / FAILURE):
        with files.writing(folder):
            (folder / FAILURE).unlink(missing_ok=True)


def _is_failure(path: Path) -> bool:
    try:
        return os.path.isfile(path) and bool(read_failure(path))
    except InputError:
        return False
