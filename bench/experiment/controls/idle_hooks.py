"""Finds a hook of the idea's that runs on the baseline's model without an error, and does nothing there."""

import functools
import inspect
from dataclasses import replace
from typing import Any

import jax
from jax.extend.core import jaxpr_as_fun

from bench.core.errors import InputError
from bench.core.types import PyTree, Setting
from bench.experiment.backends.jax.arm import ModelArm, ModelSpec
from bench.experiment.backends.jax.context import RunContext
from bench.training.compilation.identity import without_names
from bench.training.compilation.traces import Traced

_REACHING_IN = ("aux_loss", "after_step", "init", "eval_params")  # the hooks that may name parts of one model


def require_hooks_act(context: RunContext, control: ModelSpec, idea: ModelArm) -> None:
    """Refuses a control in which a hook does nothing, such as a penalty on what only the idea sows."""
    chosen = idea.choice.by_seed.values() or [idea.setting]
    distinct_choices = {idea.spec.trainer.programs(setting): setting for setting in chosen}
    for hook in _REACHING_IN:
        function = control.trainer.idea.functions.get(hook)
        if function is None or function is not idea.spec.trainer.idea.functions.get(hook):
            continue
        taken = {*inspect.signature(function).parameters} & {*control.space.axes} & {*idea.setting}
        for setting in distinct_choices.values():
            alike = {**control.space.start, **{name: setting[name] for name in taken}}
            if _is_idle(context, control, hook, alike) and not _is_idle(context, idea.spec, hook, setting):
                raise InputError(f"The idea's {hook} finds nothing to act on in that model.")


def _is_idle(context: RunContext, spec: ModelSpec, hook: str, setting: Setting) -> bool:
    model = spec.trainer.idea

    @functools.wraps(model.functions[hook])  # so that its hyperparameters stay known
    def idle(first: PyTree, second: PyTree, *_: object, **__: object) -> PyTree:
        return {"aux_loss": 0.0, "init": second}.get(hook, first)

    without = context.trainer(replace(model, **dict[str, Any]({hook: idle})))
    both = (trainer.programs(setting) for trainer in (spec.trainer, without))
    return len({_live_code(each.first if hook == "init" else each.step) for each in both}) == 1


def _live_code(step: Traced) -> str:
    """A step's lowered text, from which lowering has removed what no result depends on."""
    return without_names(jax.jit(jaxpr_as_fun(step.jaxpr)).lower(*step.jaxpr.in_avals).as_text())
