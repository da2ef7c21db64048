"""How each arm is trained: what differs between them, and the control that tells model from recipe."""

import dis
import functools
import inspect
from collections.abc import Callable, Container, Mapping
from dataclasses import replace
from typing import Any

from bench.core.idea import Idea
from bench.core.record import json_safe
from bench.core.sweep import RECIPE_KEYS, Range, ends_or_values
from bench.core.text import label, settings
from bench.core.types import Setting
from bench.experiment.identity import arm_hash
from bench.experiment.plan import Plan
from bench.experiment.tuning.space import space_for
from bench.report.record import Recipe, confounders

HOOKS = ("optimizer", "schedule", "aux_loss", "after_step")
_MOST_NAMES = 6  # of those that a hook uses


def changes_of(plan: Plan) -> list[str]:
    """What the idea changes, whichever arm brings it."""
    idea, baseline = plan.idea, plan.baseline
    is_same_file = "idea" in plan.named and plan.named["idea"]["name"] == plan.named.get("model", {}).get(
        "name"
    )
    is_same_model = (idea.build is baseline.build or is_same_file) and _of_model(idea) == _of_model(baseline)
    hooks = {hook: _hook_differs(plan, hook) for hook in HOOKS}
    hooks["optimizer"] |= _baseline_lacks_settings(plan)
    return [name for name, differs in {"model": not is_same_model, **hooks}.items() if differs]


def recipe_control(plan: Plan) -> Idea:
    """The baseline's model, trained the idea's way. It finds its own learning rate, as any arm does."""
    control = _with_hooks(plan.baseline, plan.idea, confounders(changes_of(plan)))
    grid = {name: axis for name, axis in control.grid.items() if name not in RECIPE_KEYS}
    fixed = {name: value for name, value in control.fixed.items() if name not in RECIPE_KEYS}
    grid |= _only(plan.idea.grid, RECIPE_KEYS)
    fixed |= _only(plan.idea.fixed, ("weight_decay",))
    if "lr" in plan.idea.fixed:  # an optimiser such as Prodigy wants a rate far from the usual ones
        grid["lr"] = (
            *space_for(replace(control, grid=grid, fixed=fixed), plan.sweep).rates,
            plan.idea.fixed["lr"],
        )
    return replace(control, name=f"{plan.baseline.name} (idea's recipe)", grid=grid, fixed=fixed)


def recipe_of(plan: Plan, idea: Idea, setting: Setting) -> Recipe:
    rules = plan.protocol
    warmup = f"warm-up over {100 * rules.warmup:g}% of the steps, then " if rules.warmup else ""
    hooks = {hook: _in_words(function) for hook, function in idea.functions.items() if hook in HOOKS}
    defaults = {name: value for name, value in idea.defaults.items() if value is not inspect.Parameter.empty}
    return Recipe(
        optimizer=hooks.get("optimizer", "AdamW"),
        schedule=hooks.get("schedule", warmup + ("cosine decay" if rules.decay else "constant")),
        loss="the track's",
        batch_size=int(plan.budget.batch_size),
        clip=rules.clip,
        aux_loss=hooks.get("aux_loss"),
        after_step=hooks.get("after_step"),
        values=json_safe(_only({**defaults, **setting}, {*RECIPE_KEYS, *_taken_by(idea, HOOKS)})),
    )


def _hook_differs(plan: Plan, hook: str) -> bool:
    ours, theirs = getattr(plan.idea, hook), getattr(plan.baseline, hook)
    if ours is None or theirs is None:
        return ours is not theirs
    names = _taken_by(plan.idea, [hook]) | _taken_by(plan.baseline, [hook])
    if _declared(plan.idea, names - set(RECIPE_KEYS)) != _declared(plan.baseline, names - set(RECIPE_KEYS)):
        return True
    if ours is theirs:
        return False
    # Two files may each spell out one optimiser.
    arms = plan.baseline, _with_hooks(plan.baseline, plan.idea, [hook])
    own, swapped = (arm_hash(plan, arm, space_for(arm, plan.sweep).start) for arm in arms)
    return own is None or own != swapped


def _baseline_lacks_settings(plan: Plan) -> bool:
    """Whether the idea may train at a learning rate or a weight decay that the baseline is kept from."""
    ours, theirs = (space_for(arm, plan.sweep) for arm in (plan.idea, plan.baseline))
    if theirs.rate_is_fixed and not (ours.rate_is_fixed and ours.rates == theirs.rates):
        return True
    decays, allowed = (
        each.axes.get("weight_decay", (each.first["weight_decay"],)) for each in (ours, theirs)
    )
    if isinstance(allowed, Range):
        return not all(allowed.low <= decay <= allowed.high for decay in ends_or_values(decays))
    return isinstance(decays, Range) or not set(decays) <= set(allowed)


def _with_hooks(model: Idea, source: Idea, hooks: Any) -> Idea:
    """`model` with these hooks of `source`, and their hyperparameters, in place of its own."""
    of_build = set(Idea(model.build).defaults)
    dropped, taken = (_taken_by(arm, hooks) - of_build - set(RECIPE_KEYS) for arm in (model, source))

    def merged(own: Mapping[str, Any], other: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in own.items() if name not in dropped} | _only(other, taken)

    return Idea(
        model.build,
        name=model.name,
        grid=merged(model.grid, source.grid),
        fixed=merged(model.fixed, source.fixed),
        traced=list(merged(dict.fromkeys(model.traced), dict.fromkeys(source.traced))),
        **{hook: getattr(source if hook in hooks else model, hook) for hook in HOOKS},
    )


def _taken_by(idea: Idea, hooks: Any) -> set[str]:
    """The names of these hooks' hyperparameters."""
    functions: dict[str, Any] = _only(idea.functions, hooks)
    return set(Idea(**functions).defaults) if functions else set()


def _of_model(idea: Idea) -> list[dict[str, Any]]:
    of_recipe = {*RECIPE_KEYS, *_taken_by(idea, HOOKS)} - set(Idea(idea.build).defaults)
    return _declared(idea, {*idea.grid, *idea.fixed} - of_recipe)


def _declared(idea: Idea, names: Container[str]) -> list[dict[str, Any]]:
    return [_only(idea.grid, names), json_safe(_only(idea.fixed, names))]


def _only(values: Mapping[str, Any], names: Container[str]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name in names}


def _in_words(function: Callable[..., Any]) -> str:
    """A hook by its name and what it takes from Optax, such as `optax.contrib.muon`. It needs no source."""
    if isinstance(function, functools.partial):
        return f"{_in_words(function.func)} with {settings(function.keywords)}".removesuffix(" with ")
    if not inspect.isfunction(function) or (function.__module__ or "").startswith("optax."):
        return label(function)
    names = list(dict.fromkeys(_names_used(function.__code__)))
    if function.__name__ == "<lambda>":
        return ", ".join(names[:_MOST_NAMES]) or "a function of its own"
    used = [name for name in names if _is_from_optax(function.__globals__.get(name.partition(".")[0]))]
    return f"{function.__name__} ({', '.join(used[:_MOST_NAMES])})" if used else function.__name__


def _is_from_optax(value: object) -> bool:
    return getattr(inspect.getmodule(value), "__name__", "").partition(".")[0] == "optax"


def _names_used(code: Any) -> list[str]:
    names, is_open = list[str](), False
    for step in dis.get_instructions(code):
        if is_open and step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            names[-1] += f".{step.argval}"
        elif is_open := step.opname == "LOAD_GLOBAL":
            names.append(step.argval)
    inner = (
        name for constant in code.co_consts if inspect.iscode(constant) for name in _names_used(constant)
    )
    return [*names, *inner]
