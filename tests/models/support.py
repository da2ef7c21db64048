"""Models with random weights, and their signatures' values, without a training run."""

import jax
import numpy as np

from bench.core import catalog
from bench.core.adapters import as_network
from bench.experiment.checks.contract.dry_run import quickly
from bench.signatures import Probe
from bench.training.predictor import assemble


def quick_jit(function):
    return quickly(function)


def normal(*shape, seed=7):
    return np.random.default_rng(seed).normal(size=shape)


def random_like(shapes, spread=0.4):
    """Weights far from any initialiser's, so that no zero hides a path."""
    generator = np.random.default_rng(1)
    return jax.tree.map(lambda leaf: spread * generator.normal(size=leaf.shape), shapes)


def in_float64(function, *arguments):
    with jax.enable_x64(True):
        return jax.device_get(quick_jit(function)(*arguments))


def random_weights(model, x, spread=0.4):
    return random_like(jax.eval_shape(as_network(model).init, jax.random.key(0), np.float32(x)), spread)


def run(model, weights, x, training=False):
    """The model's `Output` on one sequence."""
    apply = as_network(model).apply
    return in_float64(lambda *given: apply(*given, key=jax.random.key(0), training=training), weights, x)


def probed(idea, read, *, length=6, spread=0.4, edit=lambda params: params, **setting):
    """`read(probe)`, for the idea's model under a linear readout and four sequences of three features."""
    predictor = assemble(idea, setting, catalog.load_track("dynamics")())
    x = normal(4, length, 3)
    weights = random_like(jax.eval_shape(predictor.init, jax.random.key(0), np.float32(x[0])), spread)
    weights = weights._replace(params=edit(weights.params))
    hyperparameters = {**idea.defaults, **setting}
    return in_float64(lambda weights, x: read(Probe(predictor, weights, x, hyperparameters, {})), weights, x)


def measured(idea, signatures=None, **options):
    """Each signature's worst value, by name."""
    signatures = signatures or idea.signatures
    values = probed(idea, lambda probe: [signature.measure(probe) for signature in signatures], **options)
    return {
        signature.name: signature.worst(value) for signature, value in zip(signatures, values, strict=True)
    }


def failing(idea, signatures=None, **options):
    """The names of the signatures that are outside their bounds."""
    signatures = signatures or idea.signatures
    values = measured(idea, signatures, **options)
    return {signature.name for signature in signatures if not signature.holds(values[signature.name])}
