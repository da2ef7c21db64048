"""The argument of a signature's `measure`: one trained model, in float64, and held-out inputs."""

import functools
from collections.abc import Callable, Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from bench.core.model import Output, Recurrence, Weights
from bench.core.signature import NotMeasurable
from bench.core.types import PyTree, Setting
from bench.training.predictor import Predictor, model_of

# Forward mode costs a pass for each input. Beyond this many, reverse mode gives the same matrix sooner.
MOST_FORWARD_INPUTS = 512
# The long step suits a model that rounds to float32 inside, the short one a model with jumps.
DIFFERENCE_STEPS = (1e-4, 1e-7)
TOLERANCE = 0.02


class Probe:
    """One seed's trained model, in float64, with held-out inputs. A signature's `measure` receives it.

    `transition`, `rollout`, `states` and `transition_jacobians` need a model made with `bench.recurrent`,
    and raise `NotMeasurable` for any other.

    Attributes:
        inputs: Held-out sequences as the model sees them, `(examples, time, features)`. A short sequence
            repeats its steps instead of being padded.
        params: The model's parameters, without the track's encoder and head.
        hyperparameters: The chosen setting, with the defaults filled in.
        diagnostics: `loss`, `gradient_norm` and `update_norm` at every training step.
    """

    def __init__(
        self,
        predictor: Predictor,
        weights: Weights,
        x: Array,
        setting: Setting,
        diagnostics: Mapping[str, Array],
    ):
        self._predictor, self._weights = predictor, model_of(weights)
        self._head = predictor.head_of(weights)
        self.inputs: Array = jax.vmap(functools.partial(predictor.encode, weights))(x)
        self.params: PyTree = self._weights.params
        self.hyperparameters = setting
        self.diagnostics = diagnostics

    def model(self, x: Array) -> Array:
        """The model's output, `(time, width)`, for one sequence."""
        return self._run(x).y

    def predict(self, x: Array) -> Array:
        """The track's prediction for one sequence."""
        return self._predictor.head.apply(self._head, self._predictor.for_head(self.model(x), x))

    def training_pass(self, x: Array, key: Array) -> tuple[Array, PyTree]:
        """The model's output and new state for one sequence, in training mode.

        Map it over a batch with `jax.vmap(..., axis_name="batch")`.
        """
        output = self._predictor.network.apply(self._weights, x, key=key, training=True)
        return output.y, output.state

    @property
    def outputs(self) -> Array:
        """The model's output for `inputs`, `(examples, time, width)`."""
        return self._on_inputs.y

    def intermediates(self, name: str) -> Array:
        """The values that the model sowed under a name while it ran on `inputs`.

        The shape is `(examples, places, ...)`, with one place for each call of `sow`. For a recurrent cell,
        the third axis is time.

        Raises:
            NotMeasurable: The model sows nothing under that name.
        """
        if name not in self._on_inputs.intermediates:
            sown = ", ".join(self._on_inputs.intermediates) or "nothing"
            raise NotMeasurable(f"the model sows no intermediate named {name!r} (it sows {sown})")
        return jnp.stack(self._on_inputs.intermediates[name], axis=1)

    def transition(self, state: Array, x_t: Array) -> Array:
        """A recurrent model's next state after the input `x_t`. Both states are flattened to vectors."""
        _, unflatten = ravel_pytree(self._recurrence.start(x_t))
        return ravel_pytree(self._recurrence.step(self._weights, unflatten(state), x_t))[0]

    def rollout(self, state: Array, x: Array) -> Array:
        """The states visited on the sequence `x`, starting with `state` itself: `(time + 1, size)`."""
        last, before = jax.lax.scan(lambda state, x_t: (self.transition(state, x_t), state), state, x)
        return jnp.concatenate([before, last[None]])

    @functools.cached_property
    def states(self) -> Array:
        """The states visited on `inputs`, the initial one first: `(examples, time + 1, size)`."""
        first, _ = ravel_pytree(self._recurrence.start(self.inputs[0, 0]))
        return jax.vmap(functools.partial(self.rollout, first))(self.inputs)

    @functools.cached_property
    def transition_jacobians(self) -> Array:
        """The Jacobians ∂state'/∂state at up to 8 visited states per example: `(points, size, size)`."""
        length = self.inputs.shape[1]
        times = jnp.linspace(0, length - 1, min(length, 8)).round().astype(int)
        states, inputs = (
            values[:, times].reshape(-1, values.shape[-1]) for values in (self.states, self.inputs)
        )
        return checked_jacobians(self.transition, states, inputs)

    @functools.cached_property
    def input_jacobians(self) -> Array:
        """The Jacobians ∂(last prediction)/∂inputs: `(examples, outputs, time, features)`."""

        def last_prediction(x: Array) -> Array:
            return jnp.atleast_2d(self.predict(x))[-1] / jnp.asarray(self._predictor.output_scale)

        return checked_jacobians(last_prediction, self.inputs)

    @property
    def _recurrence(self) -> Recurrence:
        if self._predictor.network.recurrence is None:
            raise NotMeasurable("the model has no transition; build it from a cell with bench.recurrent")
        return self._predictor.network.recurrence

    @functools.cached_property
    def _on_inputs(self) -> Output:
        return jax.vmap(self._run)(self.inputs)

    def _run(self, x: Array) -> Output:
        return self._predictor.network.apply(self._weights, x, key=jax.random.key(0), training=False)


def checked_jacobians(function: Callable[..., Array], points: Array, *context: Array) -> Array:
    """The Jacobian of `function(point, *context)` at each point, or NaN if finite differences disagree.

    They disagree where `stop_gradient` or a straight-through estimator makes autodiff describe
    a different map from the one that is computed. Single points may lie on a kink, so the median decides.
    """
    direction = np.random.default_rng(0).normal(size=points.shape[1:])
    steps = jnp.array(DIFFERENCE_STEPS)
    differentiate = jax.jacfwd if direction.size <= MOST_FORWARD_INPUTS else jax.jacrev

    def at(point: Array, *rest: Array) -> tuple[Array, Array]:
        jacobian = differentiate(function)(point, *rest)
        along = jnp.tensordot(jacobian, direction, direction.ndim)
        moved = jax.vmap(lambda step: function(point + step * direction, *rest))(jnp.append(steps, -steps))
        ahead, behind = jnp.split(moved, 2)
        slopes = (ahead - behind) / (2 * steps[:, None])
        # The floor keeps rounding from counting as a mismatch where the derivative is 0.
        scale = jnp.linalg.norm(jacobian) + jnp.linalg.norm(slopes, axis=1) + 1e-6
        return jacobian, (jnp.linalg.norm(slopes - along, axis=1) / scale).min()

    jacobians, mismatches = jax.lax.map(lambda one: at(*one), (points, *context))
    return jnp.where((mismatches < TOLERANCE).mean() >= 0.5, jacobians, jnp.nan)
