"""Work that asks for a round of runs and is told their results, written as a generator."""

import itertools
from collections.abc import Callable, Generator, Sequence
from typing import Any, TypeAlias, TypeVar

Asked = TypeVar("Asked")
Told = TypeVar("Told")
Result = TypeVar("Result")

# Yields a list of requests, is sent an answer for each, and returns its result.
Asking: TypeAlias = Generator[list[Asked], list[Told], Result]


def answered(work: Asking[Asked, Told, Result], answer: Callable[[list[Asked]], list[Told]]) -> Result:
    """Runs the work to its end."""
    told: Any = None
    while True:
        try:
            asked = work.send(told)
        except StopIteration as stop:
            return stop.value
        told = answer(asked)


def side_by_side(works: Sequence[Asking[Asked, Told, Result]]) -> Asking[Asked, Told, list[Result]]:
    """Joins the rounds of several works into one. Each is told only of what it asked for.

    >>> def doubling(value, times):
    ...     for _ in range(times):
    ...         (value,) = yield [value]
    ...     return value
    >>> answered(side_by_side([doubling(1, 3), doubling(5, 1)]), lambda asked: [2 * each for each in asked])
    [8, 10]
    """
    results: dict[int, Result] = {}
    told: dict[int, Any] = dict.fromkeys(range(len(works)))
    while True:
        asked = {}
        for at, answers in told.items():
            try:
                asked[at] = works[at].send(answers)
            except StopIteration as stop:
                results[at] = stop.value
        if not asked:
            return [results[at] for at in range(len(works))]
        flat = iter((yield list(itertools.chain(*asked.values()))))
        told = {at: list(itertools.islice(flat, len(own))) for at, own in asked.items()}
