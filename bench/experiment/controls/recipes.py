"""How each arm is trained: what differs between them, and the control that tells model from recipe."""

import contextlib
import dis
import functools
import inspect
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import jax

from bench.core.errors import InputError, blamed_on
from bench.core.idea import HOOKS, Idea
from bench.core.protocol import OPTIMIZERS
from bench.core.record import json_safe
from bench.core.sweep import RECIPE_KEYS, Range, ends_or_values
from bench.core.text import label, listed, settings
from bench.core.types import PyTree, Setting
from bench.experiment.backends.jax.backend import JaxPlan
from bench.experiment.fingerprint.identity import arm_hash
from bench.experiment.tuning.space import space_for
from bench.report.arms import Recipe
from bench.report.record import confounders
from bench.training import updates
from bench.training.data import first_of
from bench.training.hooks import is_in, paths_of
from bench.training.predictor import assemble
from bench.training.runtime import numerics

PARTS = (*HOOKS, "frozen", "batch_size")  # a recipe's parts, as `changes` names them
_KEYS = {"eval_params": "ema", "batch_size": "batch_size"}  # the kit's hyperparameters, by their part
_MOST_NAMES = 6  # how many of the names that a hook uses are shown


def changes_of(plan: JaxPlan) -> list[str]:
    """What the idea changes, whichever arm brings it."""
    idea, baseline = plan.idea, plan.baseline
    is_same_model = is_one_builder(plan) and _of_model(idea) == _of_model(baseline)
    hooks = {hook: _hook_differs(plan, hook) for hook in HOOKS}
    hooks["eval_params"] |= _values_of(idea, "ema", None) != _values_of(baseline, "ema", None)
    hooks["frozen"] = set(_frozen_alike(plan)) != set(baseline.frozen)
    sizes = [_values_of(arm, "batch_size", plan.backend.budget.batch_size) for arm in (idea, baseline)]
    hooks["batch_size"] = sizes[0] != sizes[1]
    hooks["optimizer"] |= _baseline_lacks_settings(plan)
    return [name for name, differs in {"model": not is_same_model, **hooks}.items() if differs]


def is_one_builder(plan: JaxPlan) -> bool:
    """Whether one function builds both arms. A file that is loaded for each gives two copies of it."""
    files = [plan.backend.named.get(part, {}).get("name") for part in ("idea", "model")]
    return plan.idea.build is plan.baseline.build or (files[0] is not None and files[0] == files[1])


def model_keys(idea: Idea, names: Iterable[str]) -> list[str]:
    """The hyperparameters among `names` that belong to the model, and not to how it is trained."""
    of_recipe = {*RECIPE_KEYS, *_taken_by(idea, PARTS)} - set(Idea(idea.build).defaults)
    return [name for name in names if name not in of_recipe]


def confounders_of(plan: JaxPlan) -> list[str]:
    recipes = (
        recipe_of(plan, arm, space_for(arm, plan.backend.sweep).start) for arm in (plan.idea, plan.baseline)
    )
    return confounders(changes_of(plan), *recipes)


def recipe_control(plan: JaxPlan) -> Idea:
    """The baseline's model, trained the idea's way. It finds its own learning rate, as any arm does."""
    parts = confounders_of(plan)
    control = _with_hooks(plan.baseline, plan.idea, parts)
    control = replace(control, frozen=_frozen_alike(plan)) if "frozen" in parts else control
    grid = {name: axis for name, axis in control.grid.items() if name not in RECIPE_KEYS}
    fixed = {name: value for name, value in control.fixed.items() if name not in RECIPE_KEYS}
    grid |= _only(plan.idea.grid, RECIPE_KEYS)
    fixed |= _only(plan.idea.fixed, ("weight_decay",))
    if "lr" in plan.idea.fixed:  # an optimiser such as Prodigy wants a rate far from the usual ones
        grid["lr"] = (
            *space_for(replace(control, grid=grid, fixed=fixed), plan.backend.sweep).rates,
            plan.idea.fixed["lr"],
        )
    return replace(control, name=f"{plan.baseline.name} (idea's recipe)", grid=grid, fixed=fixed)


def recipe_of(
    plan: JaxPlan, idea: Idea, setting: Setting, optimizer_state: PyTree = (), chosen: Sequence[Setting] = ()
) -> Recipe:
    """How an arm trains at a setting.

    Args:
        optimizer_state: The optimiser's state or its shapes, which show clipping and evaluation weights.
        chosen: Each seed's setting, where `setting` is only the most typical.
    """
    rules = plan.protocol
    warmup = f"warm-up over {100 * rules.warmup:g}% of the steps, then " if rules.warmup else ""
    hooks = {hook: _in_words(function) for hook, function in idea.functions.items() if hook in HOOKS}
    defaults = {name: value for name, value in idea.defaults.items() if value is not inspect.Parameter.empty}
    scored, ema = hooks.get("eval_params"), idea.training_value("ema", setting)
    if scored is None and updates.has_evaluation_weights(optimizer_state):
        scored = "the optimiser's evaluation weights"
    decays, sizes = (
        {idea.training_value(name, each) for each in (setting, *chosen)} for name in ("ema", "batch_size")
    )
    if decays != {None}:
        values = listed(
            [*(f"{each:g}" for each in sorted(decays - {None})), *["none"] * (None in decays)], "or"
        )
        scored = f"a moving average of {scored or 'the weights'}, with ema={values}"
    return Recipe(
        optimizer=hooks.get("optimizer", OPTIMIZERS[rules.optimizer]),
        schedule=hooks.get("schedule", warmup + ("cosine decay" if rules.decay else "constant")),
        loss=hooks.get("loss", "the track's"),
        batch_size=int(idea.training_value("batch_size", setting) or plan.backend.budget.batch_size),
        batch_sizes=sorted(map(int, sizes)) if len(sizes) > 1 else [],
        clip=rules.clip if updates.is_clipped(optimizer_state) else None,
        objective=hooks.get("objective"),
        aux_loss=hooks.get("aux_loss"),
        after_step=hooks.get("after_step"),
        augment=hooks.get("augment"),
        init=hooks.get("init"),
        eval_params=scored,
        ema=None if ema is None else float(ema),
        frozen=list(idea.frozen),
        values=json_safe(_only({**defaults, **setting}, {*RECIPE_KEYS, *_taken_by(idea, PARTS)})),
    )


def _hook_differs(plan: JaxPlan, hook: str) -> bool:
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
    own, swapped = (arm_hash(plan, arm, space_for(arm, plan.backend.sweep).start) for arm in arms)
    return own is None or own != swapped


def _values_of(idea: Idea, name: str, usual: object) -> object:
    """The values that tuning may give a built-in hyperparameter, such as `ema`."""
    if name in idea.training_keys and name in idea.grid and name not in idea.fixed:
        return idea.grid[name]
    value = idea.training_value(name, idea.fixed)
    return (usual if value is None else value,)


def _frozen_alike(plan: JaxPlan) -> list[str]:
    """What the baseline would freeze if it trained as the idea does.

    Freezing a parameter that the other arm lacks is part of a model, and not of its recipe.
    """
    idea, baseline = plan.idea, plan.baseline
    if set(idea.frozen) == set(baseline.frozen):
        return list(baseline.frozen)
    ours, theirs = (_paths(plan, arm) for arm in (idea, baseline))
    shared = [part for part in idea.frozen if any(is_in(part, path) for path in theirs)]
    own = [part for part in baseline.frozen if not any(is_in(part, path) for path in ours)]
    return [*shared, *own]


def _paths(plan: JaxPlan, arm: Idea) -> list[str]:
    track, start = plan.backend.track, space_for(arm, plan.backend.sweep).start

    def params(source: PyTree) -> PyTree:
        x = track.batch(source, track.generate(jax.random.key(0), "train", plan.backend.budget.n_train)).x
        return assemble(arm, start, track).init(jax.random.key(0), first_of(x)).params

    with numerics(), contextlib.suppress(InputError), blamed_on(arm.name):  # the run reports a faulty model
        return paths_of(jax.eval_shape(params, track.source))
    return []


def _baseline_lacks_settings(plan: JaxPlan) -> bool:
    """Whether the idea may train at a learning rate or a weight decay that the baseline is kept from."""
    ours, theirs = (space_for(arm, plan.backend.sweep) for arm in (plan.idea, plan.baseline))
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
        ema=(source if "eval_params" in hooks and "ema" not in of_build else model).ema,
        frozen=model.frozen,
        **{hook: getattr(source if hook in hooks else model, hook) for hook in HOOKS},
    )


def _taken_by(idea: Idea, hooks: Any) -> set[str]:
    """The names of these hooks' hyperparameters."""
    functions: dict[str, Any] = _only(idea.functions, hooks)
    of_the_kit = {name for part, name in _KEYS.items() if part in hooks and name in idea.training_keys}
    return of_the_kit | (set(Idea(**functions).defaults) if functions else set())


def _of_model(idea: Idea) -> list[dict[str, Any]]:
    return _declared(idea, model_keys(idea, {*idea.grid, *idea.fixed}))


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
