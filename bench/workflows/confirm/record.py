"""`confirmation.json`: a confirmation's shortlist, its seeds, and how far it has come."""

import json
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from bench.core.errors import InputError
from bench.core.files import write_whole
from bench.core.record import Json, dumps, json_safe
from bench.core.text import plain
from bench.core.warning import ResultWarning
from bench.data.files import decode, read_bytes
from bench.report.fields import number_at

CONFIRMATION = "confirmation.json"
CONFIRMATION_VERSION = 1
PENDING, FAILED = "pending", "failed"  # the outcomes besides those of a decision

_FIGURES = ("screen_delta", "delta_mean", "p_value", "p_holm")


@dataclass(frozen=True, kw_only=True)
class Candidate:
    idea: str
    track: str
    place: str  # of its screen's report within the screen, and of its new one within the confirmation
    screen_experiment: str
    screen_delta: float | None
    outcome: str = PENDING
    delta_mean: float | None = None
    p_value: float | None = None
    p_holm: float | None = None
    doubts: tuple[ResultWarning, ...] = ()
    error: str | None = None
    attempts: int = 0


@dataclass(frozen=True, kw_only=True)
class Confirmation:
    screened: int  # the runs that the shortlist was chosen from
    seeds: tuple[int, ...]
    candidates: tuple[Candidate, ...]
    warnings: tuple[ResultWarning, ...]

    def to_dict(self) -> Json:
        return json_safe({"confirmation_version": CONFIRMATION_VERSION, **asdict(self)})

    def save(self, folder: Path) -> None:
        try:
            write_whole(folder / CONFIRMATION, dumps(self.to_dict()).encode())
        except OSError as error:
            raise InputError(
                f"Cannot write to {folder}: {error.strerror}. The same command goes on from here."
            ) from None


def read_confirmation(path: Path) -> Confirmation:
    try:
        stored = json.loads(decode(read_bytes(path), plain(path)))
        if (version := stored["confirmation_version"]) != CONFIRMATION_VERSION:
            raise InputError(f"{path} has version {version!r:.20}. A later pairedbench may open it.")
        return Confirmation(
            screened=_of_type(int, stored["screened"]),
            seeds=tuple(_of_type(int, seed) for seed in _of_type(list, stored["seeds"])),
            candidates=tuple(map(_candidate, _of_type(list, stored["candidates"]))),
            warnings=_notices(stored["warnings"]),
        )
    except InputError:
        raise
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is damaged: {cause}.") from None


def _candidate(stored: Json) -> Candidate:
    values = {field.name: stored[field.name] for field in fields(Candidate)}
    for key in ("idea", "track", "place", "screen_experiment", "outcome"):
        _of_type(str, values[key])
    _of_type(int, values["attempts"])
    _of_type(str, values["error"] or "")
    values |= {key: number_at(stored, key) for key in _FIGURES}
    values["doubts"] = _notices(stored["doubts"])
    return Candidate(**values)


def _notices(stored: Any) -> tuple[ResultWarning, ...]:
    return tuple(ResultWarning(str(each["code"]), str(each["message"])) for each in _of_type(list, stored))


def _of_type(kind: type, value: Any) -> Any:
    if type(value) is not kind:
        raise TypeError(f"expected {kind.__name__}, not {value!r:.40}")
    return value
