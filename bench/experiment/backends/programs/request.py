"""Checks the options of an experiment on two commands or functions, before either runs."""

import contextlib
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
from bench.core.sweep import Axis, Range, as_axis, ends_or_values
from bench.core.text import quoted
from bench.experiment.backends.programs.backend import NamedProgram, Program, ProgramBackend, ProgramPlan
from bench.experiment.backends.programs.naming import names_of
from bench.experiment.backends.programs.session import opened
from bench.experiment.plan import Plan, tuning_of
from bench.experiment.seeds import seeds_and_rule
from bench.experiment.tuning.space import Space
from bench.training.external.credentials import Secrets
from bench.training.external.metrics import Metric
from bench.training.external.replacements import Replacement
from bench.training.external.template import OUT, Template, keys_in, words_of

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
    replace: Iterable[str] = (),
    figure: Mapping[str, str] | None = None,
    read: Iterable[str | os.PathLike[str]] = (),
    share: Iterable[str | os.PathLike[str]] = (),
    watch: Iterable[str | os.PathLike[str]] = (),
    ignore: Iterable[str | os.PathLike[str]] = (),
    jobs: int = 1,
    timeout: float | None = None,
    cache: bool = True,
    retry: bool = False,
    preview: bool = False,
) -> ProgramPlan:
    """The plan for `run_external`'s arguments. A `preview` needs no baseline, metrics or directions."""
    if baseline is None and against is None and not preview:
        raise InputError("There is no baseline. Give one, or a git revision to run against, such as HEAD.")
    secrets, replace = Secrets(), _paths(replace)
    secrets.require([each for each in (idea, baseline, *replace) if isinstance(each, str)])
    baseline, idea = (_masked(each, secrets) for each in (idea if baseline is None else baseline, idea))
    replace, patterns = tuple(map(secrets.taken_from_code, replace)), _patterns(figure or {})
    read, share, watch, ignore = map(_paths, (read, share, watch, ignore))
    axes, replaced = (
        _grid(grid or {}),
        [key for each in replace for key in keys_in(Replacement.parse(each).new)],
    )
    roles = ("program", "program") if baseline == idea else ("baseline", "idea")
    theirs, ours = _keys(roles[0], baseline, axes, replaced), _keys(roles[1], idea, axes, replaced)
    for key in {key for each in read for key in keys_in(each)} - (theirs & ours | {OUT}):
        raise unknown("placeholder of --read", key, theirs & ours | {OUT})
    if isinstance(idea, str) != isinstance(baseline, str):
        raise InputError("One arm is a command and the other a function. Give two of a kind.")
    if callable(idea) and any((against, replace, patterns, read, share, watch, ignore, timeout, jobs != 1)):
        raise InputError(
            "Functions run in this process, one at a time. `against`, `replace`, `figure`, `read`, `share`, "
            "`watch`, `ignore`, `jobs` and `timeout` are for commands, such as 'python train.py {seed}'."
        )
    if unused := [key for key in axes if key not in theirs | ours]:
        raise InputError(
            f"The grid has {unused[0]}, but neither arm takes it. A command needs {{{unused[0]}}}."
        )
    if ("lr" in theirs) != ("lr" in ours):
        raise InputError(
            "Only one arm takes the rate, so it could win by tuning alone. Give both {lr}, or neither."
        )
    if lr is not None and "lr" not in ours:
        raise InputError("A learning rate is given, but neither arm takes one. A command needs {lr}.")
    rates = _rates(RATES if lr is None else lr) if "lr" in ours else ()
    select, score = _metrics(select, score) if select or score or not preview else ("", "")
    scores_higher, selects_higher = (
        _directions(select, score, select_higher_is_better, higher_is_better) if score else (False, False)
    )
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
    protocol, names = (
        Protocol(trials=trials and int(trials)),
        names_of(baseline, idea, against, name and secrets.scrubbed(str(name))),
    )
    spaces = _space(rates, axes, theirs), _space(rates, axes, ours)
    seed_source, stopping = seeds_and_rule(seeds)
    return Plan(
        baseline=NamedProgram(names[0], baseline, spaces[0]),
        idea=NamedProgram(names[1], idea, spaces[1]),
        backend=ProgramBackend(
            opener=opened,
            against=against,
            select=select,
            score=score,
            higher_is_better=scores_higher,
            selects_higher=selects_higher,
            rates=rates,
            grid=axes,
            replace=replace,
            figure=patterns,
            read=read,
            share=share,
            secrets=secrets,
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
    """Parses a grid value. It is a number only if that prints as typed, so the program gets that text."""
    with contextlib.suppress(ValueError, RecursionError):
        if type(value := json.loads(text, parse_constant=str)) in (int, float) and str(value) == text:
            return value
    return text


def _masked(program: Program, secrets: Secrets) -> Program:
    """The command with a placeholder for each secret. A command without secrets keeps its spelling."""
    if not isinstance(program, str):
        return program
    without = secrets.taken_from_words(words := words_of(program))
    return program if without == words else " ".join(map(quoted, without))


def _patterns(given: Mapping[str, str]) -> dict[str, str]:
    if not isinstance(given, Mapping):
        raise InputError(f"`figure` must map names to patterns, not {given!r}.")
    for name, pattern in given.items():
        try:
            groups = re.compile(pattern).groups
        except (re.error, TypeError, OverflowError, RecursionError) as error:
            raise InputError(f"The pattern of {name} is no regular expression: {error}.") from None
        if groups != 1:
            raise InputError(
                f"The pattern of {name} needs one group, around the number, and has {groups}. Write \\( for "
                "a bracket, and (?:...) for any other group."
            )
    return dict(given)


def _paths(given: Any) -> tuple[str, ...]:
    return tuple(os.fspath(path) for path in ([given] if isinstance(given, str | os.PathLike) else given))


def _grid(given: Mapping[str, Iterable[Any]]) -> dict[str, Axis]:
    if not isinstance(given, Mapping):
        raise InputError(f"The grid must map names to lists of values, not {given!r}.")
    axes = {}
    for key in sorted(given):
        if key in ("seed", "lr"):
            raise InputError(f"{key} cannot be in the grid. It has an option of its own.")
        axes[key] = as_axis(key, given[key])
        texts = [f"{key}={value!r}" for value in ends_or_values(axes[key])]
        if any(Secrets().taken_from_code(text) != text for text in texts):
            raise InputError(
                f"The grid's {key} holds a secret, which the report would keep. Use {{env:NAME}}."
            )
    return axes


def _keys(role: str, program: Program, axes: Mapping[str, Any], replaced: Sequence[str]) -> frozenset[str]:
    offered = {"seed", "lr", *axes}
    if isinstance(program, str):
        keys = Template.parse(program).keys | {*replaced}
        for key in sorted(keys - offered - {OUT}):
            error = unknown("placeholder", key, offered | {OUT})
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
            f"metrics, not {program!r:.60}."
        )
    if "seed" not in keys:
        how = (
            "Put {seed} in its command, or in its code, as with --replace 'train.py:1337={seed}'"
            if isinstance(program, str)
            else "Give it an argument `seed`, and seed with that"
        )
        raise InputError(f"The {role} takes no seed, so its runs cannot be paired. {how}.")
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


def _space(rates: tuple[float, ...], axes: Mapping[str, Axis], keys: frozenset[str]) -> Space:
    own = {key: axis for key, axis in axes.items() if key in keys}
    first = {
        key: axis.at(0.5) if isinstance(axis, Range) else axis[len(axis) // 2] for key, axis in own.items()
    }
    varied = {key: axis for key, axis in own.items() if isinstance(axis, Range) or len(axis) > 1}
    return Space(rates, len(rates) < 2, first, varied)


def _metrics(select: str | None, score: str | None) -> tuple[str, str]:
    select, score = select or score, score or select
    if not (isinstance(select, str) and isinstance(score, str) and select.strip() and score.strip()):
        raise InputError(
            "Name the metric to select on, such as val_loss, and the one to score, such as test_loss."
        )
    for metric in map(Metric.parse, (select, score)):
        if not metric.window:
            raise InputError(f"{metric.text} is the mean of no values. Give a count, as in mean20:.")
    return select, score


def _directions(select: str, score: str, of_select: bool | None, of_score: bool | None) -> tuple[bool, bool]:
    """Whether a higher score is better, and whether a higher `select` is. `min:` and `max:` say neither."""
    select, score = Metric.parse(select).name, Metric.parse(score).name
    scores_higher = direction.higher_is_better(score, of_score)
    if not direction.is_one_metric(select, score):
        return scores_higher, direction.higher_is_better(select, of_select, option="select_")
    if of_select not in (None, scores_higher):
        raise InputError(f"{select} and {score} are one metric, so they cannot have opposite directions.")
    return scores_higher, scores_higher
