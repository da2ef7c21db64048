"""One experiment of a batch, as plain data that can go to another process or machine."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

from bench.core.record import Json, json_safe
from bench.report.failure import Failure, keep_record
from bench.report.files import REPORT


@dataclass(frozen=True, kw_only=True)
class Job:
    config: Json  # under the command line's keys
    folder: Path  # for its report, or its failure record
    timeout: float | None = None  # seconds
    progress: bool = True

    def failure(self, reason: str, message: str, details: str = "") -> Failure:
        idea, track = (Path(self.config[group]["name"]).stem for group in ("idea", "track"))
        return Failure(
            idea=idea,
            track=track,
            reason=reason,
            message=message,
            details=details,
            config=json_safe(self.config),
        )


def record(job: Job, failure: Failure) -> None:
    """Never beside a report, which stays a true result of the code that it names."""
    # The summary and the exit status tell of a failure that the disk could not take.
    with contextlib.suppress(OSError):
        if not os.path.lexists(job.folder / REPORT):
            keep_record(job.folder, failure)
