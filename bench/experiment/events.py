"""What `callback=` is told while an experiment runs. These records are public."""

import contextlib
import inspect
import sys
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from bench.core.errors import InputError, blamed_on
from bench.report.report import Report

Phase: TypeAlias = Literal["check", "target", "tune", "test", "measure"]


@dataclass(frozen=True, kw_only=True)
class PhaseEvent:
    """A phase begins, and lasts until the next.

    Attributes:
        phase: "check" before any training, "target" while the baseline sets one, "tune", "test" for the
            chosen setting on the paired seeds, and "measure" for references and signatures.
        arm: As in `Report.curves`; None where the phase is of all arms.
    """

    track: str
    phase: Phase
    arm: str | None


@dataclass(frozen=True, kw_only=True)
class TrialEvent:
    """A setting has been tried on some seeds.

    Attributes:
        trial: Numbers the arm's settings from 0. A setting keeps its number on further seeds.
        stage: The part of the search, such as "range" or "run-off".
        score: The mean of what tuning ranks by: a validation score, or a cost under `judge`. NaN if a
            seed diverged.
    """

    track: str
    arm: str
    trial: int
    setting: Mapping[str, Any]
    stage: str
    seeds: tuple[int, ...]
    score: float


@dataclass(frozen=True, kw_only=True)
class ValidationEvent:
    """One seed of a trial has been scored on validation data.

    Attributes:
        step: The optimiser steps before it; 0 for a program of your own, which gives one score.
    """

    track: str
    arm: str
    trial: int
    setting: Mapping[str, Any]
    seed: int
    step: int
    score: float


@dataclass(frozen=True, kw_only=True)
class VerdictEvent:
    """The last event of an experiment."""

    track: str
    report: Report = field(repr=False)


Event: TypeAlias = PhaseEvent | TrialEvent | ValidationEvent | VerdictEvent
Callback: TypeAlias = Callable[[Event], object]


def guarded(callback: Callback | None) -> Callback | None:
    """The user's callback as one that raises no error, and warns of its first."""
    if callback is None:
        return None
    if not _takes_an_event(callback):
        raise InputError(
            "callback must be a function of one event, such as `print` or `events.append`, and neither "
            f"async nor a generator. It is {callback!r:.80}."
        )
    has_failed = False

    def call(event: Event) -> None:
        nonlocal has_failed
        try:
            with blamed_on(f"At a {type(event).__name__}, the callback"):
                callback(event)
        except InputError as error:
            if not has_failed:
                _warn(f"The run goes on, and shows no further error of its callback. {error}")
            has_failed = True

    return call


def _takes_an_event(callback: Callback) -> bool:
    try:
        with contextlib.suppress(ValueError):  # some built-ins have no signature
            inspect.signature(callback).bind(None)
    except TypeError:
        return False
    # Calling one of these would run none of its body.
    deferring = (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction)
    return not any(holds(each) for holds in deferring for each in (callback, type(callback).__call__))


def _warn(message: str) -> None:
    try:
        warnings.warn(message, stacklevel=1)
    except Warning:  # as under `-W error`, which must not cost the run either
        print(message, file=sys.stderr)
