"""Checks what was asked of two programs or functions, before either runs."""

import contextlib
import difflib
import inspect
import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

from bench.core import direction
from bench.core.errors import InputError, require_count, require_number, require_switch, unknown
from bench.core.protocol import SEEDS, Protocol
from bench.core.sweep import as_axis
from bench.core.text import shortened
from bench.experiment.backends.programs.backend import NamedProgram, Program, ProgramBackend, ProgramPlan
from bench.experiment.plan import Plan, tuning_of
from bench.experiment.seeds import seeds_and_rule
from bench.experiment.tuning.space import Space
from bench.training.external.template import Template

RATES = (1e-4, 1e-1)
MOST_TRIALS, MOST_JOBS = 1000, 1024


def make_plan(
    idea: Program,
    baseline: Program | None = None,
    *,
    against: str | None = None,
    select: str | None = None,
    score: str | None = None,
    higher_is_better: bool | None = None,
    select_higher_is_better: bool | None = None,
    lr: float | Sequence[float] | None = None,
    grid: Mapping[str, Iterable[Any]] | None = None,
    seeds: int | Iterable[int] | str = SEEDS,
    trials: int | None = None,
    margin: float | None = None,
    name: str | None = None,
    watch: Iterable[str | os.PathLike[str]] = (),
    ignore: Iterable[str | os.PathLike[str]] = (),
    jobs: int = 1,
    timeout: float | None = None,
    cache: bool = True,
    retry: bool = False,
) -> ProgramPlan:
    if baseline is None and against is None:
        raise InputError("There is no baseline. Give one, or a git revision to run against, such as HEAD.")
    baseline, watch, ignore = idea if baseline is None else baseline, _paths(watch), _paths(ignore)
    axes = _grid(grid or {})
    theirs, ours = _keys("baseline", baseline, axes), _keys("idea", idea, axes)
    if isinstance(idea, str) != isinstance(baseline, str):
        raise InputError("One arm is a command and the other a function. Give two of a kind.")
    if callable(idea) and (against or watch or ignore or timeout or jobs != 1):
        raise InputError(
            "Functions run in this process, one at a time. `against`, `watch`, `ignore`, `jobs` and "
            "`timeout` are for commands, such as 'python train.py --lr {lr} --seed {seed}'."
        )
    if unused := [key for key in axes if key not in theirs | ours]:
        raise InputError(
            f"The grid has {unused[0]}, but neither arm takes it. A command needs {{{unused[0]}}}."
        )
    if ("lr" in theirs) != ("lr" in ours):
        raise InputError(
            "Only one arm takes the rate, and tuning alone could win. Give both {lr}, or neither."
        )
    if lr is not None and "lr" not in ours:
        raise InputError("A learning rate is given, but neither arm takes one. A command needs {lr}.")
    rates = _rates(RATES if lr is None else lr) if "lr" in ours else ()
    select, score = _figures(select, score)
    scores_higher = direction.higher_is_better(score, higher_is_better)
    selects_higher = _direction_of_select(select, select_higher_is_better, score, scores_higher)
    for key, switch in (("cache", cache), ("retry", retry)):
        require_switch(key, switch)
    for key, count, most in (
        ("trials", 1 if trials is None else trials, MOST_TRIALS),
        ("jobs", jobs, MOST_JOBS),
    ):
        require_count(key, count)
        if count > most:
            raise InputError(f"{key} may be {most:,} at most, not {count:,}.")
    if timeout is not None:
        require_number("timeout, in seconds,", timeout)
    protocol, names = Protocol(trials=trials and int(trials)), _names(baseline, idea, against, name)
    spaces = _space(rates, axes, theirs), _space(rates, axes, ours)
    seed_source, stopping = seeds_and_rule(seeds)
    return Plan(
        baseline=NamedProgram(names[0], baseline, spaces[0]),
        idea=NamedProgram(names[1], idea, spaces[1]),
        backend=ProgramBackend(
            against=against,
            select=select,
            score=score,
            higher_is_better=scores_higher,
            selects_higher=selects_higher,
            rates=rates,
            grid=axes,
            watch=watch,
            ignore=ignore,
            jobs=jobs,
            timeout=timeout,
            retry=retry,
        ),
        protocol=protocol,
        **tuning_of(protocol, spaces),
        stopping=stopping,
        seed_source=seed_source,
        margin=margin,
        cache=cache,
    )


def grid_value(text: str) -> Any:
    """A number only if it is written back as it was typed, so that the program gets that very text."""
    with contextlib.suppress(ValueError, RecursionError):
        if type(value := json.loads(text, parse_constant=str)) in (int, float) and str(value) == text:
            return value
    return text


def _paths(given: Any) -> tuple[str, ...]:
    return tuple(os.fspath(path) for path in ([given] if isinstance(given, str | os.PathLike) else given))


def _grid(given: Mapping[str, Iterable[Any]]) -> dict[str, tuple[Any, ...]]:
    if not isinstance(given, Mapping):
        raise InputError(f"The grid must map names to lists of values, not {given!r}.")
    axes = {}
    for key in sorted(given):
        if key in ("seed", "lr"):
            raise InputError(f"{key} cannot be in the grid. It has an option of its own.")
        if not isinstance(axis := as_axis(key, given[key]), tuple):
            raise InputError(f"The values of {key} must be a list, not a range.")
        axes[key] = axis
    return axes


def _keys(role: str, program: Program, axes: Mapping[str, Any]) -> frozenset[str]:
    offered = {"seed", "lr", *axes}
    if isinstance(program, str):
        keys = Template.parse(program).keys
        for key in sorted(keys - offered):
            error = unknown("placeholder", key, offered)
            raise InputError(
                f"{error} Give its values in the grid, or write {{{{ and }}}} for literal braces."
            )
    elif callable(program) and not isinstance(program, type) and not hasattr(program, "state_dict"):
        parameters = inspect.signature(program).parameters
        takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
        keys = offered if takes_any else offered & set(parameters)
    else:
        raise InputError(
            f"The {role} must be a command, or a function of (seed, lr) that trains a model and returns its "
            f"figures, not {program!r:.60}."
        )
    if "seed" not in keys:
        how = "Put {seed} in its command" if isinstance(program, str) else "Give it an argument `seed`"
        raise InputError(
            f"The {role} takes no seed, so its runs cannot be paired. {how}, and seed with that."
        )
    return frozenset(keys)


def _rates(given: Any) -> tuple[float, ...]:
    ends = list(given) if isinstance(given, list | tuple) else [given]
    for end in ends:
        require_number("lr", end)
    if not all(isinstance(end, Real) for end in ends) or len(ends) not in (1, 2) or ends[0] > ends[-1]:
        raise InputError(f"lr is one rate, or the lowest and the highest of a range, not {given!r}.")
    if not 1e-30 <= ends[0] <= ends[-1] <= 1e30:
        raise InputError(f"lr must lie between 1e-30 and 1e30, not {given!r}.")
    return tuple(dict.fromkeys(map(float, ends)))


def _space(rates: tuple[float, ...], axes: Mapping[str, tuple[Any, ...]], keys: frozenset[str]) -> Space:
    own = {key: axis for key, axis in axes.items() if key in keys}
    first = {key: axis[len(axis) // 2] for key, axis in own.items()}
    return Space(rates, len(rates) < 2, first, {key: own[key] for key in own if len(own[key]) > 1})


def _figures(select: str | None, score: str | None) -> tuple[str, str]:
    select, score = select or score, score or select
    if not (isinstance(select, str) and isinstance(score, str) and select.strip() and score.strip()):
        raise InputError(
            "Name the figure to select on, such as val_loss, and the one to score, such as test_loss."
        )
    return select, score


def _direction_of_select(select: str, given: bool | None, score: str, scores_higher: bool) -> bool:
    if direction.is_one_metric(select, score):
        if given not in (None, scores_higher):
            raise InputError(f"{select} and {score} are one metric, so they cannot have opposite directions.")
        return scores_higher
    return direction.higher_is_better(select, given, option="select_")


def _names(baseline: Program, idea: Program, against: str | None, name: str | None) -> tuple[str, str]:
    """A baseline's does not depend on the idea, so that a board puts all that met it in one column."""
    if isinstance(baseline, str) and isinstance(idea, str):
        theirs, ours = (Template.parse(command).words for command in (baseline, idea))
        changes = difflib.SequenceMatcher(None, theirs, ours, autojunk=False).get_opcodes()
        added: list[str] = []
        for kind, _, _, begin, end in changes:
            has_flag = (
                kind == "replace" and re.fullmatch(r"-[\w-]+", ours[begin - 1]) and ours[begin][:1] != "-"
            )
            added += ours[begin - bool(has_flag) : end] if kind != "equal" else []
        words = " ".join(os.path.basename(word).lstrip("-") for word in added)  # noqa: PTH119
        names = "baseline", shortened(words.strip(), 40) or ("working tree" if against else "idea")
    else:
        names = _name_of(baseline, "baseline"), _name_of(idea, "idea")
    chosen = str(name or names[1])
    return names[0], f"{chosen} (idea)" if chosen == names[0] else chosen


def _name_of(function: Any, role: str) -> str:
    name = getattr(getattr(function, "func", function), "__name__", "")
    return name if name.isidentifier() else role
