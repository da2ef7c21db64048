import numpy as np
import pytest
from scipy.special import expit, softmax

from bench.models.edge_feedback import LAG_SCALES, EdgeFeedback, idea
from tests.models.support import failing, normal, probed, random_weights, run

SMALL = {"width": 8, "spread": 0.25}


def test_signatures_hold():
    assert failing(idea, **SMALL) == set()


def test_the_ablation_sees_exactly_one_token_further_in_each_round():
    def read(probe):
        return probe.input_jacobians, idea.signatures[1].measure(probe)

    jacobians, beyond = probed(idea, read, **SMALL, **idea.ablation)
    assert (np.abs(jacobians).max(axis=(0, 1, 3))[::-1] > 0).tolist() == [True] * 3 + [False] * 3
    assert not idea.signatures[1].holds(beyond)


def test_pooling_alone_reaches_distant_tokens():
    assert failing(idea, idea.signatures[1:2], **SMALL, reach=1) == set()


def test_a_local_model_with_a_steep_readout_fails_every_bound():
    def steepen(params):
        return {**params, "head": {**params["head"], "kernel": 100 * params["head"]["kernel"]}}

    bounded = {signature.name for signature in idea.signatures if signature.bounded}
    assert failing(idea, **SMALL, **idea.ablation, rounds=1, edit=steepen) == bounded


@pytest.mark.parametrize("reach", [2, 128])
def test_it_equals_a_loop_over_pairs(reach):
    model, x = EdgeFeedback(width=8, damping=0.3, reach=reach), normal(5, 3)
    weights = random_weights(model, x)
    p = weights.params

    def linear(name, value):
        return value @ p[name]["kernel"] + p[name].get("bias", 0)

    pairs = [(i, j) for i in range(5) for j in range(i + 1) if i - j <= reach]
    code = {(i, j): linear("code", np.exp((j - i) / LAG_SCALES)) for i, j in pairs}
    edges = {pair: np.tanh(code[pair]) for pair in pairs}
    nodes = x @ p["embed"]["kernel"][:-1] + p["embed"]["kernel"][-1]
    for _ in range(2):
        pooled = [np.mean([edges[pair] for pair in pairs if pair[0] <= i], axis=0) for i in range(5)]
        ends = linear("ends", nodes)
        for i, j in pairs:
            proposal = np.tanh(ends[i, :2] + ends[j, 2:] + linear("feedback", pooled[i]) + code[i, j])
            edges[i, j] = 0.7 * edges[i, j] + 0.3 * proposal
        for i in range(5):
            sources = np.array([j for end, j in pairs if end == i])
            incoming = np.array([edges[i, j] for j in sources])
            message = softmax(incoming @ p["score"] - np.log1p(i - sources)) @ incoming
            hidden = linear("up", np.append(nodes[i], message))
            nodes[i] += linear("down", hidden * expit(hidden))
    np.testing.assert_allclose(run(model, weights, x).y, nodes, atol=1e-10)
