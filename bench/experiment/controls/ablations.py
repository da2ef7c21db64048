"""Ablations: the idea without its mechanism or a component, and the least change that fails a signature."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from bench.core.idea import Idea
from bench.core.naming import definition_of
from bench.core.text import settings
from bench.core.types import Setting
from bench.experiment.backends.jax.arm import ModelArm
from bench.experiment.backends.jax.backend import JaxPlan
from bench.experiment.backends.jax.variants import still_on, without
from bench.experiment.controls.recipes import changes_of, is_one_builder, model_keys, recipe_of
from bench.report.summary import recipe_parts


@dataclass
class Ablations:
    """Runs variants of the idea, each once, and keeps them by role."""

    idea: Idea
    run: Callable[[str, Idea], ModelArm | None]  # gives None for one that cannot run
    arms: dict[str, ModelArm] = field(default_factory=dict)
    _tried: list[tuple[Setting, ModelArm | None]] = field(default_factory=list)

    def declared(self) -> None:
        """Runs the idea with everything switched off, and with each named component off alone."""
        self._add("ablation", self.idea.all_off, "ablated")
        for name, off in self.idea.components.items():
            self._add(f"component_{name}", off, f"without {name}")

    def narrowed(self, lacks_mechanism: Callable[[str], bool]) -> None:
        """Finds the smallest ablation that fails a signature. The verdict `worked` rests on it.

        An ablation that also switched off something else could credit the mechanism with that thing's gain.
        So it is cut down to the components that fail a signature, and those to the values that do.
        """

        def needed_values(off: Setting) -> Setting:
            off = still_on(self.idea, off)
            for key, value in off.items() if len(off) > 1 else ():
                self._add(f"switch_{key}", {key: value}, settings({key: value}))
            return {key: value for key, value in off.items() if lacks_mechanism(f"switch_{key}")} or off

        components = self.idea.components
        failing = [off for name, off in components.items() if lacks_mechanism(f"component_{name}")]
        if not failing and not lacks_mechanism("ablation"):
            return
        off = {
            key: value
            for part in failing or [self.idea.all_off]
            for key, value in needed_values(part).items()
        }
        if off != still_on(self.idea, self.idea.all_off):
            self._add("mechanism", off, settings(off))

    def rest(self, differences: Setting) -> None:
        """Runs the idea with its mechanism on, and the baseline's values wherever no ablation applies.

        If that loses the gain too, the mechanism may only be what those other changes need to work.
        """
        off = {name: value for name, value in differences.items() if name not in self.idea.all_off}
        self._add("rest", off, "its other changes undone")

    def _add(self, role: str, off: Setting, label: str) -> None:
        if not (off := still_on(self.idea, off)):
            return
        if not (known := [arm for tried, arm in self._tried if tried == off]):
            known = [self.run(role, without(self.idea, off, label))]
            self._tried.append((off, known[0]))
        if known[0]:
            self.arms[role] = known[0]


def only_difference(plan: JaxPlan, baseline: Setting) -> Setting | None:
    """The one setting or hook in which the baseline differs from the idea, with the baseline's value.

    None where they differ in more, or are not one model. Otherwise the baseline is the idea's ablation.
    """
    if len(changes := changes_of(plan)) != 1:
        return None
    if changes != ["model"]:
        return {changes[0]: recipe_parts(recipe_of(plan, plan.baseline, {}))[changes[0]]}
    differences = model_differences(plan, baseline)
    return differences if len(differences) == 1 else None


def model_differences(plan: JaxPlan, baseline: Setting) -> Setting:
    """The hyperparameters in which two arms of one model differ, with the baseline's values."""
    arms = plan.idea, plan.baseline
    is_one_class = definition_of(arms[0].build) is definition_of(arms[1].build)
    if not (
        is_one_builder(plan) or (is_one_class and not any(_binds_by_position(arm.build) for arm in arms))
    ):
        return {}
    ours, theirs = map(_values, arms)
    differing = [name for name in {**theirs, **ours} if ours.get(name) != theirs.get(name)]
    # A part that was swapped brings its own hyperparameters.
    own = (name for name in differing if "." not in name or name.partition(".")[0] not in differing)
    return {name: {**plan.idea.defaults, **theirs, **baseline}.get(name) for name in own}


def _values(arm: Idea) -> dict[str, Any]:
    """Each hyperparameter of the model: its value, or the values that it is tuned over."""
    grid = {
        name: axis[0] if isinstance(axis, tuple) and len(axis) == 1 else axis
        for name, axis in arm.grid.items()
    }
    values = {**arm.defaults, **getattr(arm.build, "keywords", {}), **grid, **arm.fixed}
    return {name: values[name] for name in model_keys(arm, values)}


def _binds_by_position(build: Any) -> bool:
    """Whether a partial or a wrapper may hold values that are not hyperparameters."""
    if isinstance(build, functools.partial):
        return bool(build.args) or _binds_by_position(build.func)
    return inspect.unwrap(build) is not build and isinstance(inspect.unwrap(build), functools.partial)
