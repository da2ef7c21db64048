"""Read access to a report's `readings`, whatever a stored file has there."""

import itertools
import math
import statistics
from dataclasses import dataclass

from bench.core.record import Json
from bench.report.fields import list_at, object_at, scores_at


@dataclass(frozen=True)
class Subject:
    """The readings of one arm or reference."""

    content: Json

    def rows(self, name: str) -> list[list[float]]:
        """A curve for each seed. A single figure is a curve of one point."""
        return [
            scores_at({"row": row if isinstance(row, list) else [row]}, "row")
            for row in list_at(self.content, name)
        ]

    def median(self, name: str) -> list[float]:
        """At each point, over the seeds that are finite there."""
        columns = itertools.zip_longest(*self.rows(name), fillvalue=math.nan)
        return [statistics.median(list(filter(math.isfinite, column)) or [math.nan]) for column in columns]


@dataclass(frozen=True)
class StoredReadings:
    along: str
    arms: dict[str, Subject]  # by role
    references: dict[str, Subject]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for arm in self.arms.values() for name in arm.content))

    def length(self, name: str) -> int:
        subjects = (*self.arms.values(), *self.references.values())
        return max((len(row) for subject in subjects for row in subject.rows(name)), default=0)


def stored_readings(content: Json, roles: list[str]) -> StoredReadings:
    arms, references = object_at(content, "arms"), object_at(content, "references")
    return StoredReadings(
        str(content.get("along") or "step"),
        {role: Subject(object_at(arms, role)) for role in roles if role in arms},
        {name: Subject(object_at(references, name)) for name in references},
    )
