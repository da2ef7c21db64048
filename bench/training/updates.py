"""Runs any Optax optimiser as its docs describe: what it is given, how it counts, and where it is scored."""

import contextlib
import itertools
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.flatten_util import ravel_pytree
from optax import contrib

from bench.core.errors import blamed_on
from bench.core.idea import Idea
from bench.core.protocol import Protocol
from bench.core.types import PyTree, Setting
from bench.training.hooks import paths_of
from bench.training.matrices import Matrix
from bench.training.optimizer import named_optimizer

FEWEST_FLATTENED = 9  # arrays
# Most optimisers ignore the arguments that they do not need. A line search and SAM refuse them.
_OFFERS = (("value", "grad", "value_fn", "grad_fn", "obj_fn"), ("value", "grad", "value_fn"), ("grad_fn",))
_ABOUT_THE_OFFER = re.compile(r"keyword argument|'function'|<function ")
# Their inner optimiser skips steps or starts again, so its own count would not get through the schedule.
_MISCOUNTING = (
    optax.MultiStepsState,
    contrib.SAMState,
    optax.LookaheadState,
    optax.ConditionallyTransformState,
)
# They compare gradients with each other and with the loss, which clipping would falsify.
_UNCLIPPED = (
    optax.ScaleByLBFGSState,
    optax.ScaleByZoomLinesearchState,
    optax.ScaleByBacktrackingLinesearchState,
)


class Needs(NamedTuple):
    """How an optimiser must be called. The defaults suit the named ones."""

    schedule: bool = True  # False where the rate must be a number
    arguments: tuple[str, ...] = ()  # of its `update`
    slow_weights: bool = False
    clipping: bool = True
    flat: bool = False  # whether it takes all parameters as one vector
    matrices: Mapping[str, Matrix] = {}  # the model's, by path, for the protocol's Muon


class WithSlow(NamedTuple):
    """Lookahead wants two sets of parameters. The slow one is kept here, so that a lane has only one."""

    slow: PyTree
    state: optax.OptState


class Objective(NamedTuple):
    """What an optimiser may ask of a step, beyond its gradient."""

    value: Array
    value_fn: Callable[[PyTree], Array]
    gradient_fn: Callable[[PyTree], PyTree]


@dataclass(frozen=True)
class Optimizer:
    idea: Idea
    setting: Setting
    protocol: Protocol
    rate: Callable[[Array], Array]
    needs: Needs

    def init(self, params: PyTree) -> optax.OptState:
        # A number that is read only here is a first step size, as Rprop's, which warm-up must not shrink.
        whole = self._whole(self.rate if self.needs.schedule else self.setting["lr"])
        if self.needs.slow_weights:
            return WithSlow(params, whole.init(optax.LookaheadParams.init_synced(params)))
        return whole.init(params)

    def update(
        self, gradients: PyTree, state: optax.OptState, params: PyTree, number: Array, objective: Objective
    ) -> tuple[PyTree, optax.OptState]:
        offers = {
            "value": objective.value,
            "grad": gradients,
            "value_fn": objective.value_fn,
            "obj_fn": objective.value_fn,
            "grad_fn": lambda params, _: self._clipped(objective.gradient_fn(params)),
        }
        arguments = {name: offers[name] for name in self.needs.arguments}
        whole = self._whole(self._rate_at(state, number))
        if not self.needs.slow_weights:
            return whole.update(gradients, state, params, **arguments)
        both, inner = whole.update(
            gradients, state.state, optax.LookaheadParams(params, state.slow), **arguments
        )
        return both.fast, WithSlow(optax.apply_updates(state.slow, both.slow), inner)

    def own_state(self, state: optax.OptState) -> optax.OptState:
        """The state of the optimiser as the user wrote it."""
        state = state.state if self.needs.slow_weights else state
        return state[1] if self._clip else state

    def fitted_to(self, params: PyTree) -> "Optimizer":
        """A copy with the needs of the idea's optimiser, found by tracing each way of calling it."""
        if self.idea.optimizer is None:  # `eval_params` reads its state by the parameters' names
            return replace(
                self, needs=Needs(flat=self.idea.eval_params is None and is_worth_flattening(params))
            )
        errors = []
        for schedule, arguments in itertools.product((True, False), _OFFERS):
            try:
                return replace(self, needs=Needs(schedule, arguments))._tried_on(params)
            except Exception as error:
                errors.append(error)
        with blamed_on(f"The optimizer of {self.idea.name}", self.idea.optimizer):
            raise next((error for error in errors if not _ABOUT_THE_OFFER.search(str(error))), errors[0])

    def _tried_on(self, params: PyTree) -> "Optimizer":
        with_slow, slow_weights = replace(self, needs=self.needs._replace(slow_weights=True)), False
        # Two sets first, since Lookahead logs a warning if it is given one. Others may refuse two.
        with contextlib.suppress(Exception):
            slow_weights = bool(_states(jax.eval_shape(with_slow.init, params), optax.LookaheadState))
        state = jax.eval_shape((with_slow if slow_weights else self).init, params)
        if _states(state, contrib.DifferentiallyPrivateAggregateState):
            raise self.idea.fault(
                "optimizer",
                "cannot run: dpsgd and differentially_private_aggregate need each example's own gradient, "
                "and a step has only the batch's",
            )
        needs = self.needs._replace(slow_weights=slow_weights, clipping=is_clipped(state))
        fitted = replace(self, needs=needs)

        def update(params: PyTree) -> PyTree:
            bowl = Objective(jnp.ones(()), lambda at: optax.tree.norm(at, squared=True), lambda at: at)
            return fitted.update(params, fitted.init(params), params, jnp.int32(0), bowl)[0]

        updates = jax.eval_shape(update, params)
        if paths_of(updates) != paths_of(params):
            raise self.idea.fault("optimizer", "must give updates in the structure of the parameters")
        return fitted

    def _rate_at(self, state: optax.OptState, number: Array) -> Any:
        if self.needs.schedule and not _states(state, _MISCOUNTING):
            return self.rate
        # An update that takes several steps has the rate of the first of them.
        under_way = [each.mini_step for each in _states(state, optax.MultiStepsState)]
        under_way += [each.steps_since_sync for each in _states(state, contrib.SAMState)]
        rate = self.rate(number - under_way[0] if under_way else number)
        return (lambda count: rate) if self.needs.schedule else rate

    @property
    def _clip(self) -> float | None:
        return self.protocol.clip if self.needs.clipping else None

    def _clipped(self, gradients: PyTree) -> PyTree:
        clip = optax.clip_by_global_norm(self._clip) if self._clip else optax.identity()
        return clip.update(gradients, optax.EmptyState())[0]

    def _whole(self, rate: Any) -> optax.GradientTransformationExtraArgs:
        if self.idea.optimizer is None:
            own = named_optimizer(
                self.protocol.optimizer, rate, self.setting["weight_decay"], self.needs.matrices
            )
        else:
            own = self.idea.call("optimizer", self.setting, rate)
        # It passes further arguments on, though its type does not say so.
        if isinstance(own, optax.MultiSteps):
            own = optax.GradientTransformationExtraArgs(own.init, own.update)
        if not (hasattr(own, "init") and hasattr(own, "update")):
            raise self.idea.fault("optimizer", f"must return an Optax optimiser, not a {type(own).__name__}")
        whole = optax.chain(optax.clip_by_global_norm(self._clip), own) if self._clip else own
        return optax.with_extra_args_support(optax.flatten(whole) if self.needs.flat else whole)


def is_worth_flattening(params: PyTree) -> bool:
    """Whether to join the arrays before elementwise work, for which XLA compiles each its own kernels."""
    leaves = jax.tree.leaves(params)
    return len(leaves) >= FEWEST_FLATTENED and all(leaf.dtype == jnp.float32 for leaf in leaves)


def global_norm(tree: PyTree) -> Array:
    """The norm of all parameters, gradients or updates together."""
    return optax.tree.norm(ravel_pytree(tree)[0] if is_worth_flattening(tree) else tree)


def is_clipped(state: optax.OptState) -> bool:
    return not _states(state, _UNCLIPPED)


def has_evaluation_weights(state: optax.OptState) -> bool:
    return bool(_states(state, (WithSlow, contrib.ScheduleFreeState)) or _ascending(state))


def evaluation_weights(state: optax.OptState, params: PyTree) -> PyTree:
    """Lookahead's slow weights, SAM's before its ascent, and a schedule-free optimiser's average."""
    params = state.slow if isinstance(state, WithSlow) else params
    for sam in _ascending(state):
        params = _where_held(sam.cache, params, _before_ascent, sam)
    for free in _states(state, contrib.ScheduleFreeState):
        params = _where_held(free.z, params, _schedule_free_average, free)
    return params


def _before_ascent(state: contrib.SAMState, cached: Array, now: Array) -> Array:
    return jnp.where(state.steps_since_sync == 0, now, cached)


def _schedule_free_average(state: contrib.ScheduleFreeState, z: Array, y: Array) -> Array:
    return contrib.schedule_free_eval_params(state._replace(z=z), y).astype(y.dtype)


def _where_held(held: PyTree, params: PyTree, function: Callable[..., Array], state: Any) -> PyTree:
    """Inside `optax.partition` or `optax.masked`, a state holds only some of the parameters."""

    def is_masked(node: Any) -> bool:
        return isinstance(node, optax.MaskedNode)

    return jax.tree.map(
        lambda own, leaf: leaf if is_masked(own) else function(state, own, leaf),
        held,
        params,
        is_leaf=is_masked,
    )


def _ascending(state: optax.OptState) -> list[contrib.SAMState]:
    """The optimiser states whose ascent moves the parameters themselves."""
    return [each for each in _states(state, contrib.SAMState) if each.cache is not None]


def _states(state: optax.OptState, kinds: Any) -> list[Any]:
    """The parts of these kinds, however deep in chains and wrappers."""
    parts = jax.tree.leaves(state, is_leaf=lambda node: isinstance(node, kinds))
    return [part for part in parts if isinstance(part, kinds)]
