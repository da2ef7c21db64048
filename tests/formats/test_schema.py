"""Every kind of report fits the schema, and has no key that the schema leaves out."""

import math
from dataclasses import replace

import jax.numpy as jnp
import pytest
from jsonschema import Draft202012Validator

import bench
from bench.core.track import Readings
from bench.report.schema import report_schema
from tests.formats.support import SCHEMA, closed, faults
from tests.support import CURVED, LINEAR, ROOT, TOY, a_win, codes, run

ONE_TRIAL = {"name": "short", "trials": 1, "tuning_seeds": 1, "finalists": 1}
TINY = {**ONE_TRIAL, "epochs": 1, "n_train": 16, "n_val": 16, "n_test": 16, "batch_size": 16}
PLAIN = replace(CURVED, signatures=())


def leak():
    def build():
        return bench.Model(lambda key, x: jnp.ones(1), lambda params, x: params * x + x.mean(0))

    return run(bench.Idea(build), replace(TOY, every_position=True))


def diverged_with_readings():
    readings = Readings(
        lambda predict, batch: jnp.abs(predict(batch.x)).sum(),
        lambda total: {"total": total, "curve": total * jnp.arange(2)},
        along="step",
    )
    idea = replace(LINEAR, name="huge", fixed={"gain": 1e30}, identities=lambda: {"holds": True, "gap": 0.5})
    return run(idea, replace(TOY, readings=readings), protocol=ONE_TRIAL, seeds=1)


def on_built_in(track):
    return run(PLAIN, track, baseline=PLAIN, protocol=TINY, seeds=2)


# Each kind, with what shows that a report is of it.
KINDS = {
    "ablation": (a_win, lambda c: c["ablation"]["earned"] and c["mechanism_signature"]["checks"]),
    "leak": (leak, lambda c: codes(c) == {"causal_leak"}),
    "matched": (
        lambda: run(replace(PLAIN, fixed={"width": 16}), protocol=ONE_TRIAL, match="params", margin=0.1),
        lambda c: c["matched"]["params"]["best_cfg"]["width"] == 16,
    ),
    "diverged": (diverged_with_readings, lambda c: c["comparison"]["imputed"] and c["readings"]),
    "v1 protocol": (lambda: run(PLAIN, protocol="v1"), lambda c: "selection_on_test" in codes(c)),
    "auto seeds": (lambda: run(PLAIN, seeds="auto"), lambda c: c["comparison"]["alpha"] < 0.05),
    "tokens": (lambda: on_built_in("parity"), lambda c: c["metric_direction"] == "higher is better"),
    "own text": (
        lambda: on_built_in({"name": "text", "path": ROOT / "docs/method.md", "length": 8}),
        lambda c: c["data"]["classes"],
    ),
}
SLOW = ("v1 protocol", "auto seeds", "tokens", "own text")


def test_the_schema_is_one():
    Draft202012Validator.check_schema(SCHEMA)


def test_the_shipped_schema_is_what_the_types_give():
    assert report_schema() == SCHEMA, "Run: python -m bench.report.schema"


@pytest.mark.parametrize("kind", [pytest.param(k, marks=[pytest.mark.slow] * (k in SLOW)) for k in KINDS])
def test_a_real_report_fits(kind):
    make, is_of_kind = KINDS[kind]
    content = make().to_dict()
    assert is_of_kind(content)
    assert faults(content, closed(SCHEMA)) == []


@pytest.mark.parametrize(
    ("idea", "options"),
    [([1, 2, 4], {"margin": 0.1}), ([1, math.nan, 4], {}), ([1, 2], {"paired": False})],
    ids=["paired", "diverged", "unpaired"],
)
def test_the_comparison_of_compare_fits(idea, options):
    comparison = bench.compare([2, 3, 5], idea, higher_is_better=False, **options).to_dict()["comparison"]
    assert faults(comparison, closed({"$defs": SCHEMA["$defs"], "$ref": "#/$defs/comparison"})) == []


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("bench_version", 3),
        ("practical_verdict", "great"),
        ("comparison.verdict", "invalid"),
        ("comparison.p_value", 1.5),
        ("comparison.p_value", None),
        ("comparison.ci95", [0.0]),
        ("idea.per_seed", []),
        ("idea.per_seed", ["0.5"]),
        ("baseline.best_cfg", {}),
        ("ablation.comparison", {}),
        ("matched", {"params": {}}),
        ("protocol.seeds", [0, 0]),
        ("warnings", ["a sentence"]),
        ("provenance.config.idea", "mealy"),
    ],
)
def test_a_wrong_value_does_not_fit(path, value):
    content = owner = a_win().to_dict()
    *parents, key = path.split(".")
    for parent in parents:
        owner = owner[parent]
    owner[key] = value
    assert faults(content)


def test_a_key_may_be_added_but_not_taken_away():
    content = a_win().to_dict()
    later = content | {"idea": content["idea"] | {"energy_j": 3.0}}
    assert not faults(later)
    assert faults(later, closed(SCHEMA))
    for gone in content.keys() - {"changes", "controls"}:  # which release 0.1 did not write
        assert faults({key: value for key, value in content.items() if key != gone})
