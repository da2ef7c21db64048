"""Makes a sequence model of a recurrent cell."""

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import Literal

from bench.core.adapters import as_network
from bench.core.blueprint import Blueprint, model_or_blueprint, signature_of, supplied_to
from bench.core.errors import InputError
from bench.core.jaxprs import environment, evaluate, read
from bench.core.model import Network, Output, Recurrence, Weights
from bench.core.objects import framework_of, outline
from bench.core.types import PyTree

DEFAULT_WIDTH = 64  # of a cell from Equinox, which has no default of its own
FEWEST_FEATURES = 16  # with fewer, storing the products costs more than it saves

Advance: TypeAlias = Callable[[PyTree, tuple[Array, Array]], tuple[PyTree, PyTree]]


def recurrent(cell: Callable[..., Any]) -> Callable[..., Network]:
    """Makes a sequence model of a cell: adds the scan, the initial state and the transition.

    Args:
        cell: Builds, from hyperparameters, a module that maps `(state, x_t)` to the next state or to
            `(next state, y_t)`. The first state is the module's `initialize_carry`, as in Flax's
            cells, and otherwise `width` zeros.

    Examples:
        >>> import flax.linen as nn
        >>> class Elman(nn.Module):
        ...     width: int = 32
        ...     @nn.compact
        ...     def __call__(self, state, x_t):
        ...         return nn.tanh(nn.Dense(self.width)(jax.numpy.append(state, x_t)))
        >>> idea = bench.Idea(bench.recurrent(Elman), grid={"width": [32, 64]})
    """
    if not callable(cell) or framework_of(cell) or isinstance(cell, nn.Module):
        raise InputError(
            f"bench.recurrent takes a cell's class, or what builds one, not a {type(cell).__name__}."
        )
    cell = _with_usual_names(cell)
    whole, supplied = signature_of(cell), supplied_to(cell)
    signature = whole.replace(parameters=[p for name, p in whole.parameters.items() if name not in supplied])

    @functools.wraps(cell, updated=())
    def build(**hyperparameters: Any) -> Network:
        arguments = signature.bind_partial(**hyperparameters)
        arguments.apply_defaults()
        model, width = model_or_blueprint(cell, hyperparameters), arguments.arguments.get("width")
        return _scanned(as_network(model), lambda x_t: _first_state(_module_of(model, x_t), width, x_t))

    vars(build)["__signature__"] = signature
    build.__name__ = getattr(getattr(cell, "func", cell), "__name__", "cell")
    return build


def _with_usual_names(cell: Callable[..., Any]) -> Callable[..., Any]:
    """Equinox's cells take `input_size` and `hidden_size`. The kit knows `in_features` and `width`."""
    layers = getattr(sys.modules.get("equinox"), "nn", None)
    if layers is None or cell not in (layers.GRUCell, layers.LSTMCell):
        return cell
    whole = signature_of(cell)
    others = [p.replace(kind=p.KEYWORD_ONLY) for p in whole.parameters.values() if p.name != "key"]

    def build(*, in_features: int, key: Array, width: int = DEFAULT_WIDTH, **options: Any) -> Any:
        sizes = {"input_size": in_features, "hidden_size": width}
        return cell(**{**sizes, **options}, key=key)

    own = [p for p in signature_of(build).parameters.values() if p.name != "options"]
    optional = [p.replace(default=None) if p.default is p.empty else p for p in others]
    functools.update_wrapper(build, cell, updated=())
    vars(build)["__signature__"] = whole.replace(parameters=[*own, *optional])
    return build


def _module_of(model: Any, x_t: Array) -> Any:
    """The cell, to be asked for its first state. It has no weights, so that state cannot be learned."""
    if not isinstance(model, Blueprint):
        return model
    return outline(model, len(x_t)).hollow() if model.draws_weights else model.construct(None, len(x_t))


def _first_state(module: Any, width: int | None, x_t: Array) -> PyTree:
    if hasattr(module, "initialize_carry"):
        key = jax.random.key(0)
        if framework_of(module) == "flax.nnx":
            carry = module.initialize_carry(x_t.shape, sys.modules["flax.nnx"].Rngs(key))
        else:
            carry = module.initialize_carry(key, x_t.shape)
        # Cast, because signatures run in float64 and a scan's state must keep its type.
        return jax.tree.map(lambda part: part.astype(jnp.promote_types(part.dtype, x_t.dtype)), carry)
    if framework_of(module) == "equinox" and isinstance(module, sys.modules["equinox"].nn.LSTMCell):
        return (jnp.zeros(module.hidden_size, x_t.dtype),) * 2
    width = getattr(module, "width", getattr(module, "hidden_size", None) if width is None else width)
    if width is None:
        raise InputError(
            f"The cell {type(module).__name__} needs a `width` or an `initialize_carry` method, "
            "to tell the size of its state."
        )
    return jnp.zeros(width, x_t.dtype)


def _state_and_output(result: PyTree, hidden: PyTree) -> tuple[PyTree, Array]:
    def shapes(tree: PyTree) -> PyTree:
        return jax.tree.map(lambda part: list(jnp.shape(part)), tree)

    if shapes(result) == shapes(hidden):
        return result, jnp.concatenate([part.ravel() for part in jax.tree.leaves(result)])
    if isinstance(result, tuple | list) and len(result) == 2 and shapes(result[0]) == shapes(hidden):
        return result[0], result[1]
    raise InputError(
        f"A cell maps (state, x_t) to the next state, or to (next state, y_t). Its state has the shape "
        f"{shapes(hidden)}, but it returned {shapes(result)}. For another shape, give it `initialize_carry`."
    )


def _scanned(cell: Network, start: Callable[[Array], PyTree]) -> Network:
    """A scan needs no mask, since padding comes after all that is read."""

    def init(key: Array, x: Array, mask: Array | None = None) -> Weights:
        return cell.init(key, start(x[0]), x[0])

    def apply(weights: Weights, x: Array, *, key: Array, training: bool, mask: Array | None = None) -> Output:
        def advance(carry: PyTree, timed: tuple[Array, Array]) -> tuple[PyTree, PyTree]:
            (hidden, state), (time, x_t) = carry, timed
            step_key = jax.random.fold_in(key, time)
            output = cell.apply(Weights(weights.params, state), hidden, x_t, key=step_key, training=training)
            hidden, y_t = _state_and_output(output.y, hidden)
            return (hidden, output.state), (y_t, output.intermediates)

        carry = (start(x[0]), weights.state)
        (_, state), (y, intermediates) = scan_over_time(advance, carry, x)
        return Output(y, state, intermediates)

    def step(weights: Weights, hidden: PyTree, x_t: Array) -> PyTree:
        result = cell.apply(weights, hidden, x_t, key=jax.random.key(0), training=False).y
        return _state_and_output(result, hidden)[0]

    return Network(init, apply, Recurrence(start, step))


def scan_over_time(advance: Advance, carry: PyTree, x: Array) -> tuple[PyTree, PyTree]:
    """Scans `advance(carry, (time, x_t))`.

    Products of `x_t` and a weight are taken before the loop: one large product is faster than one per step.
    """
    times = jnp.arange(len(x))
    if x.shape[-1] < FEWEST_FEATURES:
        return jax.lax.scan(advance, carry, (times, x))
    step, results = jax.make_jaxpr(advance, return_shape=True)(carry, (times[0], x[0]))
    weights, x_variable = dict(zip(step.jaxpr.constvars, step.consts, strict=True)), step.jaxpr.invars[-1]

    def is_projection(equation: Any) -> bool:
        varying = [var for var in equation.invars if not isinstance(var, Literal) and var not in weights]
        return equation.primitive.name == "dot_general" and varying == [x_variable]

    early = [equation for equation in step.jaxpr.eqns if is_projection(equation)]
    late = [equation for equation in step.jaxpr.eqns if not is_projection(equation)]
    products = [equation.outvars[0] for equation in early]

    def project(x_t: Array) -> list[Array]:
        values = evaluate(early, {**weights, x_variable: x_t})
        return [values[product] for product in products]

    def finish(carry: PyTree, given: tuple[tuple[Array, Array], list[Array]]) -> tuple[PyTree, PyTree]:
        timed, projected = given
        known = environment(step, jax.tree.leaves((carry, timed)))
        values = evaluate(late, {**known, **dict(zip(products, projected, strict=True))})
        outputs = [read(values, variable) for variable in step.jaxpr.outvars]
        return jax.tree.unflatten(jax.tree.structure(results), outputs)

    return jax.lax.scan(finish, carry, ((times, x), jax.vmap(project)(x)))
