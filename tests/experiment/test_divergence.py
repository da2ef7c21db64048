"""An idea that diverges more than its baseline does not get a clean win."""

import math
import random

import jax.numpy as jnp
import pytest

import bench
from tests.support import codes, layer, run


def program(factor, diverges=lambda seed, lr: False):
    def train(seed, lr):
        loss = factor * (1 + math.log10(lr / 0.003) ** 2 / 10) * random.Random(seed).uniform(1, 1.1)
        return dict.fromkeys(("val_loss", "test_loss"), math.nan if diverges(seed, lr) else loss)

    return train


def at_random(seed, lr):
    return random.Random(f"{seed} {lr}").random() < 0.3


def on_some_seeds(seed, lr):
    return seed % 8 == 3


def at_high_rates(seed, lr):
    return lr > 0.02


def judged(ours, theirs=lambda seed, lr: False):
    options = {"select": "val_loss", "score": "test_loss", "seeds": 16}
    return bench.run_external(program(0.5, ours), program(1, theirs), **options).to_dict()


@pytest.mark.parametrize(
    ("ours", "doubts"), [(on_some_seeds, {"diverged"}), (at_random, {"unstable"}), (at_high_rates, set())]
)
def test_a_win_is_doubted_unless_only_rates_that_are_too_high_diverge(ours, doubts):
    content = judged(ours)
    assert (content["practical_verdict"], codes(content, "doubts")) == ("helps", doubts)
    lost = sum(ours(*trial["seeds"], trial["cfg"]["lr"]) for trial in content["idea"]["sweep"])
    assert (content["idea"]["diverged_trials"], content["baseline"]["diverged_trials"]) == (lost, 0) != (0, 0)


def test_divergence_that_both_arms_share_is_no_doubt():
    assert judged(on_some_seeds, on_some_seeds)["doubts"] == []


def test_scores_from_elsewhere_are_held_to_the_same_rule():
    baseline, idea = [2 + seed / 100 for seed in range(16)], [math.nan, *[1.0] * 15]
    compared = bench.compare(baseline, idea, higher_is_better=False)
    assert codes(compared.to_dict(), "doubts") == {"diverged"} and "helps, in doubt" in str(compared)


def test_an_arm_that_never_trains_gets_its_first_bad_step_and_no_control():
    def rooted(width=2):
        inner = layer(width)
        return bench.Model(
            lambda key, x: {"inner": inner.init(key, x), "floor": jnp.ones(())},
            lambda params, x: inner.apply(params["inner"], x) * jnp.sqrt(params["floor"]),
        )

    def sinking(params, step):  # below zero after the fourth update
        return params | {"floor": jnp.float32(1 - 0.3 * (step + 1))}

    report = run(bench.Idea(rooted, after_step=sinking, fixed={"lr": 0.01}), protocol="fair")
    content = report.to_dict()
    assert {(fault["step"], fault["parameter"]) for fault in content["idea"]["faults"]} == {
        (5, "model/floor")
    }
    assert "step 5, through the parameter model/floor" in " ".join(str(report).split())
    assert (content["matched"], "cost_mismatch" in codes(content)) == ({}, False)
    assert report.to_frame("gradient-norm").query("series == 'rooted'")["x"].max() >= 4
