import contextlib
import copy
import json
import statistics
from pathlib import Path

import pytest

from bench.cli.commands.audit import main
from bench.core.errors import InputError
from bench.core.verdict import BETTER, NO_DIFFERENCE
from bench.report.reading import read_saved
from bench.workflows.audit.audit import audit

REPORTS = Path(__file__).parents[3] / "shared" / "reports"
BASELINE = [10.0, 12, 11, 14, 9, 10, 12, 11]
IDEA = [8.0, 10, 8, 12, 7, 6, 10, 12]  # one loss, smaller than every win: p = 4/256
DIFFS = [idea - baseline for baseline, idea in zip(BASELINE, IDEA, strict=True)]


def arm(scores, means=(30, 20, 25), **trial):
    sweep = [{"cfg": {"lr": lr}, "mean": mean} | trial for lr, mean in zip((1, 2, 4), means, strict=True)]
    best = min(sweep, key=lambda each: each["mean"])["cfg"]
    summary = {"per_seed": scores, "mean": statistics.mean(scores), "std": statistics.pstdev(scores), "n": 8}
    return summary | {"best_cfg": best, "sweep": sweep}


CHECK = {"name": "norm", "low": None, "high": 1, "per_seed": [0.5] * 8, "baseline_per_seed": [2] * 8}
ABLATED = {"controls_per_seed": {"ablation": [2.0] * 8}}
SOUND = {
    "bench_version": 2,
    "metric_direction": "lower is better",
    "n_seeds": 8,
    "baseline": arm(BASELINE, split="validation") | {"params": 100},
    "idea": arm(IDEA, split="validation") | {"params": 105},
    "comparison": {
        "delta_mean": -2,
        "per_seed_diffs": DIFFS,
        "idea_wins": 7,
        "p_value": 4 / 256,
        "verdict": BETTER,
    },
    "ablation": arm(BASELINE, split="validation") | {"comparison": {"verdict": BETTER}},
    "mechanism_signature": {"confirmed": True, "checks": [CHECK | {"confirmed": True} | ABLATED]},
    "protocol": {"name": "fair", "select_on": "validation", "seeds": list(range(8)), "tuning_seeds": [100]},
    "references": {"mean": 50},
    "matched": {},
    "doubts": [],
    "warnings": [],
    "system_verdict": "worked",
    "practical_verdict": "helps",
}
FLAWED = {
    "system_verdict": "worked",
    "metrics": {"baseline": "loss 11.1; 1,000 parameters", "idea": "loss 9.1; 2,500 parameters"},
    "bench_report": {
        "bench_version": 1,
        "metric_direction": "lower is better",
        "baseline": arm(BASELINE, means=(30, 20, 11.75)),
        "idea": arm(IDEA),
        "comparison": {"p_value": 0.017, "verdict": BETTER, "mde": 1.1823},
        "mechanism_signature": {"observed": 0.1, "confirmed": True},
    },
}


def edited(report, changes):
    report = copy.deepcopy(report)
    for path, value in changes.items():
        *parents, last = (int(key) if key.isdigit() else key for key in path.split("."))
        owner = report
        for key in parents:
            owner = owner[key]
        owner[last] = value
    return report


@pytest.fixture
def audited(tmp_path):
    def audited(report, changes=None):
        (path := tmp_path / "report.json").write_text(json.dumps(edited(report, changes or {})))
        return audit(path)

    return audited


def said(result, code):
    return " ".join(warning.message for warning in result.warnings if warning.code == code)


def test_a_sound_report_draws_no_warning(audited):
    result = audited(SOUND)
    assert (result.system_verdict, result.practical_verdict, result.warnings) == ("worked", "helps", ())


def test_faults_of_method_are_named_and_leave_the_verdict(audited):
    result = audited(FLAWED)
    assert (result.system_verdict, result.comparison.p_value) == ("worked", 4 / 256)
    assert "4/256" in said(result, "inexact_p")
    assert "the first 4" in said(result, "selection_on_test")
    assert "idea" not in said(result, "selection_on_test") + said(result, "grid_edge")
    assert "the highest of 3" in said(result, "grid_edge")
    assert "2.5 times" in said(result, "cost_mismatch")
    assert "half the time" in said(result, "underpowered")
    assert "tolerance" in said(result, "unsupported")
    assert "not measured on the baseline" in said(result, "signature_not_specific")
    assert not said(result, "inconsistent")
    assert "p_value" in said(audited(FLAWED, {"bench_report.comparison.p_value": 0.3}), "inconsistent")


@pytest.mark.parametrize(
    ("changes", "code", "words"),
    [
        ({"comparison.p_value": 0.016}, "inconsistent", "comparison.p_value"),
        ({"comparison.per_seed_diffs.2": -4}, "inconsistent", "per_seed_diffs[2]"),
        ({"comparison.ci95": [-2.1, -1.9]}, "inconsistent", "ci95"),
        ({"comparison.alpha": 0.3}, "inconsistent", "alpha"),
        ({"idea.mean": 9}, "inconsistent", "idea.mean"),
        ({"baseline.std": statistics.stdev(BASELINE)}, "inconsistent", "baseline.std"),
        ({"protocol.seeds.1": 0}, "inconsistent", "7 of them different"),
        ({"practical_verdict": "harms"}, "inconsistent", "practical_verdict"),
        ({"mechanism_signature.checks.0.per_seed.3": 1.5}, "inconsistent", "'partial'"),
        ({"mechanism_signature.checks.0.baseline_per_seed": [0] * 8}, "signature_not_specific", "passes"),
        ({"idea.sweep.1.split": "test"}, "selection_on_test", "idea"),
        ({"protocol.tuning_seeds": [7]}, "selection_on_test", "[7]"),
        ({"idea.params": 111}, "cost_mismatch", "No baseline"),
        ({"idea.params": 200, "matched.params": arm(IDEA)}, "cost_mismatch", NO_DIFFERENCE),
        ({"idea.params": 200, "matched.params": arm(BASELINE) | {"params": 120}}, "cost_mismatch", "120"),
        ({"references.mean": 1}, "beaten_by_reference", "'mean'"),
        ({"idea.per_seed.7": None}, "diverged", "seed 7"),
    ],
)
def test_each_edit_is_found(audited, changes, code, words):
    assert words in said(audited(SOUND, changes), code)


def test_a_stored_worked_without_an_ablation_stands_and_is_partial_today(audited):
    result = audited(SOUND, {"ablation": None})
    assert (result.system_verdict, result.system_verdict_today) == ("worked", "partial")


def test_a_win_that_holds_at_matched_cost_is_sound(audited):
    matched = arm(BASELINE) | {"params": 195}
    assert audited(SOUND, {"idea.params": 200, "matched.params": matched}).warnings == ()


def test_the_verdict_follows_the_scores_and_the_reports_own_doubts(audited):
    assert audited(SOUND, {"idea.per_seed": BASELINE}).practical_verdict == "inconclusive"
    assert audited(SOUND, {"comparison.alpha": 0.008}).practical_verdict == "inconclusive"
    assert audited(SOUND, {"baseline.diverged": list(range(8))}).practical_verdict == "inconclusive"
    assert audited(SOUND, {"math_check": {"bijective": False}}).system_verdict == "partial"
    doubts = {"doubts": [{"code": "grid_edge", "message": "At the edge."}]}
    assert audited(SOUND, doubts).system_verdict == "partial"
    assert audited(SOUND, doubts | {"protocol.name": "v1"}).system_verdict == "partial"
    invalid = audited(SOUND, {"comparison": {"verdict": "invalid"}, "idea.per_seed": []})
    assert (invalid.practical_verdict, invalid.to_dict()["comparison"]["verdict"]) == ("invalid", "invalid")


def test_differences_alone_suffice_but_means_do_not(audited):
    bare = {"baseline.per_seed": None, "idea.per_seed": None, "ablation.per_seed": None}
    result = audited(SOUND, bare)
    assert (result.comparison.p_value, result.comparison.relative_change) == (4 / 256, None)
    assert [warning.code for warning in result.warnings] == ["unsupported"]
    with pytest.raises(InputError, match="Nothing can be recomputed"):
        audited(SOUND, bare | {"comparison.per_seed_diffs": None})


def paths(value, prefix=""):
    items = (
        value.items() if isinstance(value, dict) else enumerate(value[:1]) if isinstance(value, list) else ()
    )
    for key, inner in items:
        yield f"{prefix}{key}"
        yield from paths(inner, f"{prefix}{key}.")


@pytest.mark.parametrize("report", [SOUND, FLAWED], ids=["version 2", "version 1"])
@pytest.mark.parametrize("junk", [None, "text", [[]], {"a": {}}, -1e307])
def test_no_field_of_the_wrong_kind_crashes_it(audited, report, junk):
    for path in paths(report):
        with contextlib.suppress(InputError):
            result = audited(report, {path: junk})
            json.dumps([str(result), result.to_dict()], allow_nan=False)


def test_the_command_prints_json_alone(tmp_path, capsys):
    (tmp_path / "bench_report.json").write_text(json.dumps(SOUND))
    (tmp_path / "verdict.json").write_text(json.dumps({"bench_report": SOUND | {"n_seeds": 9}}))
    assert main([str(tmp_path), "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert (printed["comparison"]["p_value"], printed["system_verdict"]) == (4 / 256, "worked")
    assert [warning["code"] for warning in printed["warnings"]] == ["inconsistent"]


@pytest.mark.skipif(not REPORTS.is_dir(), reason="the version 1 reports are not beside this checkout")
@pytest.mark.parametrize(
    ("name", "flips", "faults"),
    [
        ("edge_feedback", 2, {"cost_mismatch", "signature_not_specific"}),
        ("mealy", 4, {"selection_on_test", "grid_edge", "underpowered", "signature_not_specific"}),
        ("port_hamiltonian", 2, {"selection_on_test", "grid_edge", "underpowered"}),
        ("spherical_rope", 2, {"selection_on_test", "grid_edge", "underpowered", "signature_not_specific"}),
        ("symplectic", 2, {"selection_on_test", "grid_edge"}),
    ],
)
def test_real_version_1_reports(name, flips, faults):
    result, stated = audit(REPORTS / f"{name}.txt"), read_saved(REPORTS / f"{name}.txt").envelope_content
    assert result.comparison.p_value == flips / 256
    assert result.comparison.verdict == stated["bench_report"]["comparison"]["verdict"]
    assert (result.system_verdict, result.practical_verdict) == (
        stated["system_verdict"],
        stated["practical_verdict"],
    )
    assert {warning.code for warning in result.warnings} == faults | {"inexact_p", "unsupported"}
