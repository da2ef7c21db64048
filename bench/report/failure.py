"""`failure.json`: what a batch keeps in place of a report, for an experiment that gave none."""

import contextlib
import json
import os
import traceback
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from bench.core.errors import InputError, Unloadable, is_exhaustion
from bench.core.files import write_whole
from bench.core.record import Json, dumps

FAILURE = "failure.json"
FAILURE_VERSION = 1
REASONS = ("import", "error", "timeout", "memory", "crash")


@dataclass(frozen=True, kw_only=True)
class Failure:
    idea: str  # the name of its file, since it may never have loaded
    track: str
    reason: str  # one of REASONS
    message: str
    details: str = ""  # a traceback, or the last lines of a process that died
    config: Json  # as it was asked for

    def to_dict(self) -> Json:
        return {"failure_version": FAILURE_VERSION, **asdict(self)}

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        write_whole(folder / FAILURE, dumps(self.to_dict()).encode(errors="backslashreplace"))


def keep_record(folder: Path, failure: Failure | None) -> None:
    """Saves a failure in place of an earlier one, or with None removes that. Any other file there stays."""
    path = folder / FAILURE
    with contextlib.suppress(InputError):
        if os.path.lexists(path):
            read_failure(path)
            if failure is None:
                path.unlink(missing_ok=True)
        if failure is not None:
            failure.save(folder)


def failure_from(error: BaseException) -> tuple[str, str, str]:
    """The reason, the message and the details."""
    reason = "memory" if is_exhaustion(error) else "import" if isinstance(error, Unloadable) else "error"
    message = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return reason, message, "".join(traceback.format_exception(error))


def read_failure(path: Path) -> Failure:
    try:
        stored = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path} cannot be read as a failure record: {error}") from None
    if not isinstance(stored, dict) or stored.get("failure_version") != FAILURE_VERSION:
        raise InputError(
            f"{path} is not a failure record of version {FAILURE_VERSION}. A later pairedbench may open it."
        )
    for field in fields(Failure):
        if not isinstance(stored.get(field.name), dict if field.name == "config" else str):
            raise InputError(f"The failure record {path} has no usable `{field.name}`.")
    return Failure(**{field.name: stored[field.name] for field in fields(Failure)})
