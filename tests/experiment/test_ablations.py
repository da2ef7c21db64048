"""`worked`, and each component's share, on a linear model whose every feature has a known worth."""

import functools
import json
from dataclasses import replace

import flax.linen as nn
import jax
import jax.numpy as jnp
import pytest

import bench
from bench.experiment.backends.jax.request import make_plan
from bench.experiment.controls.ablations import only_difference
from bench.models.transformer_tiny import TransformerTiny
from tests.formats.support import SCHEMA, closed, faults
from tests.support import TOY, codes, layer


def draw(key, split, count):
    x = jax.random.normal(key, (count, 1, 6))
    y = x[..., 0] + 2 * x[..., 1] + x[..., 2] * x[..., 3] + 0.1 * x[..., 5]
    return bench.Batch(x, y, jnp.ones(count))


# Without `large` the error grows by 4, and without either of `left` and `right` by 1.
SUM = replace(TOY, generate=draw, budget=bench.Budget(6, 32, 256, 256, 2048))
SWITCHES = ("large", "idle", "left", "right", "plain")


def features(large=0.0, idle=0.0, left=0.0, right=0.0, plain=1.0):
    def apply(gains, x):
        product = left * x[:, 2] * right * x[:, 3]
        return gains * jnp.stack([plain * x[:, 0], large * x[:, 1], product, idle * x[:, 4]], -1)

    return bench.Model(lambda key, x: jnp.ones(4), apply)


def uses(unit):
    return bench.Signature(f"unit {unit}", lambda probe: jnp.abs(probe.outputs[..., unit]).max(), low=1e-6)


ALL_ON = {"large": 1.0, "idle": 1.0, "left": 1.0, "right": 1.0}
COMPONENTS = {name: {name: 0.0} for name in ALL_ON}
BASELINE = bench.Idea(features, name="baseline", traced=SWITCHES)


def run(unit=1, fixed=ALL_ON, options=(), **given):
    given.setdefault("signatures", [uses(unit)])
    idea = bench.Idea(features, name="all", fixed=fixed, traced=SWITCHES, claim="A unit.", **given)
    sweep = {"lr": [0.02, 0.5], "weight_decay": [0]}
    return bench.run(idea, SUM, baseline=BASELINE, sweep=sweep, **dict(options))


@functools.cache
def with_components():
    return run(ablation=COMPONENTS)


def text_of(report):
    return " ".join(str(report).split())


def test_each_component_gets_its_share_and_the_rest_is_their_interaction():
    content = with_components().to_dict()
    shares = {name: arm["share"] for name, arm in content["components"].items()}
    assert shares == pytest.approx({"large": 0.8, "idle": 0, "left": 0.2, "right": 0.2}, abs=0.03)
    assert (content["ablation"]["share"], content["ablation"]["interaction"]) == pytest.approx(
        (1, -0.2), abs=0.03
    )
    assert [arm["earned"] for arm in content["components"].values()] == [True, False, True, True]
    assert content["components"]["large"]["comparison"]["p_holm"] == 4 * 2 / 2**8
    assert faults(content, closed(SCHEMA)) == []


def test_worked_rests_on_the_component_that_fails_the_signature():
    report = with_components()
    assert (report.system_verdict, report.to_dict()["controls"]["mechanism"]["off"]) == (
        "worked",
        {"large": 0},
    )
    assert "Explains the win" in text_of(report) and "worked" not in text_of(report)


def test_the_shares_are_in_the_plot_and_the_table_and_each_arm_keeps_its_weights(tmp_path):
    report = bench.load(with_components().save(tmp_path))
    share = report.to_dict()["components"]["large"]["share"]
    means = report.to_frame("components").query("kind == 'mean'").set_index("series")["x"]
    assert means["large"] == pytest.approx(100 * share)
    assert f"| {share:.0%} " in report.to_table() and "Interaction" in report.to_table("latex")
    predict = report.predictor("component_large", idea=BASELINE, track=SUM)
    with_more = predict(jnp.zeros((1, 1, 6)).at[..., 1].set(1.0))
    assert with_more == predict(jnp.zeros((1, 1, 6)))


def test_audit_works_the_shares_out_again(tmp_path):
    file = with_components().save(tmp_path) / "bench_report.json"
    assert "inconsistent" not in codes(bench.audit(file).to_dict())
    content = json.loads(file.read_text())
    content["components"]["idle"]["share"] = 0.5
    file.write_text(json.dumps(content))
    assert "components.idle.share" in str(bench.audit(file))


@pytest.mark.parametrize(
    ("code", "unit", "ablation"),
    [
        ("no_ablation", 3, None),
        ("signature_not_specific", 3, {"large": 0.0}),  # it takes the gain, and leaves the mechanism
        ("signature_not_specific", 0, {"plain": 0.0, "large": 0.0}),  # the baseline has that unit too
        ("mechanism_not_needed", 3, {"idle": 0.0}),
        ("mechanism_not_needed", 3, {"idle": 0.0, "large": 0.0}),  # it switches off the true cause as well
        ("mechanism_not_needed", 3, {"both": {"idle": 0.0, "large": 0.0}, "left": {"left": 0.0}}),
        ("small_share", 2, {"left": 0.0}),
    ],
)
def test_a_real_win_with_the_wrong_claim_helps_and_has_not_worked(code, unit, ablation):
    report = run(unit, ablation=ablation)
    assert (report.practical_verdict, report.system_verdict) == ("helps", "partial")
    assert codes(report.to_dict(), "doubts") == {code}
    assert "not shown to explain the win" in text_of(report) and "doubt" not in text_of(report)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "ablation"),
    [("mechanism_not_needed", COMPONENTS), ("signature_not_specific", {"large": 0.0})],
)
def test_a_second_signature_that_sees_the_true_cause_does_not_carry_the_first(code, ablation):
    assert codes(run(ablation=ablation, signatures=[uses(3), uses(1)]).to_dict(), "doubts") == {code}


def test_to_remove_what_the_baseline_has_too_is_no_ablation():
    both = bench.Signature(
        "both units", lambda probe: jnp.abs(probe.outputs[..., :2]).max((0, 1)).min(), low=1e-6
    )
    report = run(fixed={"large": 1.0}, ablation={"plain": 0.0}, signatures=[both])
    assert report.system_verdict == "partial" and "the baseline has what it removes too" in text_of(report)


def test_an_ablation_that_changes_nothing_does_not_let_the_baseline_stand_in():
    content = run(fixed={"large": 1.0}, ablation={"idle": 0.0}).to_dict()
    assert codes(content, "doubts") == {"no_ablation"}


def broken_and_mended(large=0.0, breaks=0.0, mends=0.0):
    return features(large * (1 - breaks + mends), plain=1.0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "ablation"),
    [
        ("other_cause", {"mends": 0.0}),
        ("mechanism_not_needed", {"mends": {"mends": 0.0}, "breaks": {"breaks": 0.0}}),
    ],
)
def test_a_mechanism_that_only_repairs_what_the_idea_broke_has_not_worked(code, ablation):
    traced, mended = (
        ["large", "breaks", "mends"],
        bench.Signature("mends", lambda p: p.hyperparameters["mends"], low=1),
    )
    idea = bench.Idea(
        broken_and_mended,
        fixed=dict.fromkeys(traced, 1.0),
        traced=traced,
        signatures=[mended],
        ablation=ablation,
    )
    report = bench.run(
        idea, SUM, baseline=bench.Idea(broken_and_mended, traced=traced), sweep={"lr": [0.02, 0.5]}
    )
    assert (report.practical_verdict, codes(report.to_dict(), "doubts")) == ("helps", {code})


def test_an_ablation_that_diverges_has_no_share_and_leaves_the_win_alone():
    report = run(ablation={"large": float("inf")})
    assert (report.to_dict()["ablation"]["share"], report.system_verdict) == (None, "partial")
    assert "doubt" not in text_of(report)


@pytest.mark.slow
def test_two_components_that_work_only_together_are_the_mechanism_together():
    on = {"left": 1.0, "right": 1.0, "idle": 1.0}
    content = run(2, on, ablation={name: {name: 0.0} for name in on}).to_dict()
    assert (content["system_verdict"], content["controls"]["mechanism"]["off"]) == (
        "worked",
        {"left": 0, "right": 0},
    )


def test_a_baseline_that_differs_in_one_setting_is_the_ablation(tmp_path):
    report = run(fixed={"large": 1.0})
    content = report.to_dict()
    assert (report.system_verdict, content["ablation"]["off"], content["ablation"]["share"]) == (
        "worked",
        {"large": 0},
        1,
    )
    assert content["ablation"]["per_seed"] == content["baseline"]["per_seed"]
    assert "is the idea with another large (0.0)" in text_of(report)
    assert bench.audit(report.save(tmp_path)).system_verdict_today == "worked"


def test_an_ablation_that_was_turned_down_is_asked_for_by_its_option():
    report = run(ablation={"large": 0.0}, options={"ablate": False})
    assert report.system_verdict == "partial" and "without ablate=false" in text_of(report)


class Halved(nn.Module):
    @nn.compact
    def __call__(self, x):
        return x / 2


EDITED = functools.partial(TransformerTiny, attention=Halved)


@pytest.mark.parametrize(
    ("idea", "baseline", "difference"),
    [
        (bench.Idea(functools.partial(layer, gain=2.0)), bench.Idea(layer), ["gain"]),
        (bench.Idea(layer, grid={"gain": [1.0, 2.0]}), bench.Idea(layer), ["gain"]),
        (bench.Idea(ema=0.9), bench.Idea(layer), ["eval_params"]),
        (bench.Idea(EDITED), "transformer_tiny", ["attention"]),
        ({"name": "mamba2", "negative": True}, "mamba2", ["negative"]),
        (bench.Idea(functools.partial(layer, gain=2.0), fixed={"width": 9}), bench.Idea(layer), None),
        (bench.Idea(functools.partial(layer, 9), fixed={"gain": 2.0}), bench.Idea(layer), None),
        (bench.Idea(lambda gain=2.0: layer(9, gain)), bench.Idea(layer), None),
        (bench.Idea(layer, fixed={"gain": 2.0}, ema=0.9), bench.Idea(layer), None),
        (bench.Idea(layer), bench.Idea(layer), None),
    ],
)
def test_only_one_model_with_one_change_counts_as_differing_in_that(idea, baseline, difference):
    found = only_difference(make_plan(idea, TOY, baseline=baseline), {})
    assert (found and list(found)) == difference


@pytest.mark.parametrize(
    ("idea", "baseline", "met"),
    [
        (bench.Idea(EDITED), None, "transformer_tiny"),
        (bench.Idea(TransformerTiny, fixed={"attention": Halved}), {"width": 16}, "transformer_tiny"),
        (bench.Idea(EDITED), "lstm", "lstm"),
        ("transformer_tiny", None, "rnn_small"),
        ("spherical_rope", None, "rnn_small"),
    ],
)
def test_a_swapped_part_meets_the_model_that_was_edited(idea, baseline, met):
    assert make_plan(idea, "dynamics", baseline=baseline).baseline.name == met


@pytest.mark.parametrize(
    ("ablation", "message"),
    [
        ([{"large": 0.0}, {"idle": 0.0}], "For several components, name each"),
        ({"one": {"large": 0.0}, "idle": 0.0}, "'idle' is no component"),
        ({"a/b": {"large": 0.0}}, "'a/b' is no component"),
        ({"one": {}}, "at least one value"),
        ({"one": {"large": 0.0}, "other": {"large": 0.5}}, "set large to different values"),
        ({"one": {"larg": 0.0}}, "Unknown hyperparameter"),
        ({"large": "off"}, "must be a number"),
    ],
)
def test_a_faulty_ablation_is_refused_when_the_idea_is_made(ablation, message):
    with pytest.raises(bench.InputError, match=message):
        bench.Idea(features, ablation=ablation)


def test_a_mapping_for_a_part_holds_its_values_and_is_no_component():
    def part(x, gain=1.0):
        return gain * x

    def model(mixer=part):
        return layer()

    assert bench.Idea(model, ablation={"mixer": {"gain": 0.0}}).all_off == {"mixer.gain": 0.0}
    assert list(bench.Idea(model, ablation={"mixer": {"mixer": abs}}).components) == ["mixer"]
