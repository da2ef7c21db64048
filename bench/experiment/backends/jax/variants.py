"""An idea as one experiment runs it: completed by its baseline, configured, or replayed."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from bench.core.errors import InputError
from bench.core.idea import Idea, Replay
from bench.core.naming import is_built_in
from bench.core.sweep import RECIPE_KEYS, Axis, Sweep, ends_or_values
from bench.core.types import Setting
from bench.training.optimizer import uses_weight_decay


def with_model(idea: Idea, baseline: Idea) -> Idea:
    """An idea without a model is the baseline in everything that it does not change itself."""
    if idea.build is not None:
        return idea
    functions: dict[str, Any] = {**baseline.functions, **idea.functions}
    ema = baseline.ema if idea.ema is None else idea.ema
    # With the baseline's parts, whose hyperparameters the idea may name.
    parts = {name: part for name, part in baseline.fixed.items() if callable(part) and name not in idea.grid}
    parts = {name: part for name, part in parts.items() if name in Idea(baseline.build).defaults}
    frozen = tuple(dict.fromkeys((*baseline.frozen, *idea.frozen)))
    fixed = baseline.with_dots(idea.fixed)
    merged = replace(
        idea, **functions, ema=ema, tied=idea.tied or baseline.tied, frozen=frozen, fixed={**parts, **fixed}
    )
    replaced = {name for name in baseline.defaults if name.partition(".")[0] not in merged.defaults}
    replaced |= set() if idea.ema is None else {"ema"}

    def inherited(values: Mapping[str, object]) -> dict[str, object]:
        # Not the rate: another optimiser needs its own, and must be free to find it.
        return {name: v for name, v in values.items() if name not in {*replaced, *RECIPE_KEYS, *idea.grid}}

    return replace(
        merged,
        grid={**inherited(baseline.grid), **idea.grid},
        fixed={**inherited(baseline.fixed), **fixed},
        traced=(*(name for name in baseline.traced if name not in replaced), *idea.traced),
    )


def at_the_tracks_size(idea: Idea, size: Setting) -> Idea:
    """A built-in stack of blocks, edited or not, at the track's width and depth unless it sets its own."""
    own = {*idea.grid, *getattr(idea.build, "keywords", ())}
    if not (is_built_in(idea.build) and {"width", "layers"} <= idea.defaults.keys()):
        return idea
    given = {name: value for name, value in size.items() if name in idea.defaults.keys() - own}
    return replace(idea, fixed={**given, **idea.fixed}) if given else idea


def configured(idea: Idea, recipe: Mapping[str, Axis], grid: Mapping[str, Axis], fixed: Setting) -> Idea:
    """What is `fixed` by name beats the arm's `grid` in the sweep, then the shared `recipe`, then its own."""
    if not uses_weight_decay(idea):
        if "weight_decay" in {*idea.grid, *idea.fixed, *grid, *fixed}:
            raise InputError(
                f"The optimiser of {idea.name} takes no weight_decay, so a value for it would do nothing. "
                "Write it as `lambda lr, weight_decay=0.0: ...`."
            )
        recipe = {name: axis for name, axis in recipe.items() if name != "weight_decay"}
    kept = {name: value for name, value in idea.fixed.items() if name not in grid}
    return replace(idea, grid={**idea.grid, **recipe, **grid}, fixed={**kept, **idea.with_dots(fixed)})


def with_claim(idea: Idea, baseline: Idea) -> Idea:
    """Claims the first mechanism that sets a built-in apart, or a win would be credited to another."""

    def is_on(arm: Idea, switch: str) -> set[bool]:
        tried = ends_or_values(arm.grid.get(switch, (arm.defaults.get(switch),)))
        return set(map(bool, [arm.fixed[switch]] if switch in arm.fixed else tried))

    claims = {
        switch: replace(idea, claim=claim.text, signatures=claim.signatures, ablation={switch: False})
        for switch, claim in idea.claims.items()
    }
    stated = [(each.claim, list(each.signatures), each.ablation) for each in (idea, *claims.values())]
    if stated[0] not in stated[1:]:  # the claim is the user's own
        return idea
    for switch, claimed in claims.items():
        if len(is_on(idea, switch)) > 1:
            raise InputError(
                f"{switch} decides which mechanism {idea.name} claims, so it cannot be tuned. "
                f"Run idea.{switch}=true and idea.{switch}=false as two ideas."
            )
        is_shared = idea.claims == baseline.claims and is_on(baseline, switch) == {True}
        if is_on(idea, switch) == {True} and not is_shared:
            return claimed
    return idea


def still_on(idea: Idea, off: Setting) -> Setting:
    """The values among these that the idea does not already run with."""
    now = {name: value for name, value in idea.defaults.items() if name not in idea.grid} | dict(idea.fixed)
    return {name: value for name, value in off.items() if now.get(name, ...) != value}


def without(idea: Idea, off: Setting, label: str = "ablated") -> Idea:
    return replace(idea, name=f"{idea.name} ({label})", fixed={**idea.fixed, **off})


def ablated(idea: Idea) -> Idea | None:
    """The idea with every mechanism off; None if it declares no ablation, or already runs that way."""
    return without(idea, off) if (off := still_on(idea, idea.all_off)) else None


def v1_sweep(sweep: Sweep, idea: Idea) -> Sweep:
    """Protocol v1's learning rates and no weight decay, except where the sweep names other values."""
    rates = tuple((idea.v1 or Replay()).learning_rates)
    return replace(
        sweep,
        lr=rates if sweep.lr == Sweep().lr else sweep.lr,
        weight_decay=(0.0,) if sweep.weight_decay == Sweep().weight_decay else sweep.weight_decay,
    )


def replayed(idea: Idea) -> Idea:
    if idea.v1 is None:
        return idea
    return replace(
        idea,
        grid=idea.v1.grid,
        fixed={**idea.v1.fixed, **idea.fixed},
        claim=idea.v1.claim or idea.claim,
        signatures=idea.signatures if idea.v1.signatures is None else idea.v1.signatures,
    )
