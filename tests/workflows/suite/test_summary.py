import numpy as np
import pytest
from scipy import stats

import bench
from bench.stats.gain import gains
from tests.support import codes
from tests.workflows.suite.support import (
    BASELINE,
    DOUBLED,
    HALVED,
    MIXED,
    content,
    failure,
    invalid,
    summarise,
)

# Better on seven seeds, and worse on one by the least: p = 4 / 256.
NEARLY = [4.1, *HALVED[1:]]


def judged(**tracks):
    return summarise("trial", tracks).to_dict()


def column(suite, key):
    return [entry[key] for entry in suite["tracks"].values()]


def test_a_gain_is_bounded_and_flips_with_the_arms():
    assert gains([2, 1, 0, 1e-9, -1], [1, 2, 0, 1e30, 3], False).tolist() == [0.5, -0.5, 0, -1, -1]
    assert gains([0.25, 0.01], [0.75, 0.02], True).tolist() == [0.5, 0.01]
    assert gains([50, -10], [100, -20], True).tolist() == [0.5, -0.5]
    first, second = np.random.default_rng(0).normal(size=(2, 20))
    assert gains(first, second, True).tolist() == (-gains(second, first, True)).tolist()


def test_each_track_is_judged_after_holm():
    suite = judged(a=content(HALVED), b=content(DOUBLED), c=content(NEARLY), d=content(MIXED))
    assert column(suite, "p_holm") == [4 * 2 / 256, 4 * 2 / 256, 2 * 4 / 256, 1]
    assert column(suite, "practical_verdict") == ["helps", "harms", "helps", "inconclusive"]
    suite = judged(c=content(NEARLY), d=content(MIXED), e=content(MIXED), f=content(MIXED))
    entry = suite["tracks"]["c"]
    assert (entry["p_holm"], entry["verdict_alone"]) == (4 * 4 / 256, "helps")
    assert (entry["practical_verdict"], entry["system_verdict"]) == ("inconclusive", "partial")


def test_the_aggregate_is_scipy_s_test_of_each_seed_s_mean_gain():
    generator = np.random.default_rng(1)
    losses, accuracies = generator.uniform(1, 2, (2, 10)), generator.uniform(0.4, 0.6, (2, 10))
    losses[0] *= 0.8
    suite = judged(a=content(*losses.tolist()), b=content(*accuracies.tolist(), higher=True))
    means = ((losses[1] - losses[0]) / losses.max(axis=0) + accuracies[0] - accuracies[1]) / 2

    def p_value(shift):
        return stats.permutation_test([means - shift], np.mean, permutation_type="samples").pvalue

    aggregate = suite["aggregate"]
    assert (aggregate["gain"], aggregate["p_value"]) == pytest.approx((means.mean(), p_value(0)))
    low, high = aggregate["ci95"]
    assert max(p_value(low - 1e-7), p_value(high + 1e-7)) <= 0.05
    assert min(p_value(low + 1e-7), p_value(high - 1e-7)) > 0.05


def test_a_copy_of_a_track_is_no_new_evidence():
    one, five = judged(a=content(NEARLY)), judged(**dict.fromkeys("abcde", content(NEARLY)))
    assert five["aggregate"]["p_value"] == one["aggregate"]["p_value"] == 4 / 256


def test_tracks_are_averaged_by_seed_and_not_by_position():
    backwards = content(MIXED[::-1], BASELINE[::-1], seeds=range(7, -1, -1))
    aggregate = judged(a=content(MIXED), b=backwards)["aggregate"]
    assert aggregate["per_seed"] == judged(a=content(MIXED))["aggregate"]["per_seed"]


def test_a_track_without_scores_counts_in_holm_and_casts_doubt_on_the_mean():
    suite = judged(a=content(HALVED), b=failure(track="b"), c=invalid())
    assert column(suite, "practical_verdict") == ["helps", "failed", "invalid"]
    assert column(suite, "p_holm") == [3 * 2 / 256, None, None]
    assert (suite["aggregate"]["gain"], suite["aggregate"]["tracks"]) == (0.5, ["a"])
    assert (suite["practical_verdict"], codes(suite, "doubts")) == ("helps", {"incomplete_suite"})
    assert judged(a=failure())["practical_verdict"] == "failed"
    assert judged(a=failure(), b=invalid())["practical_verdict"] == "invalid"


def test_a_baseline_that_never_trained_gives_no_gain():
    suite = judged(a=content(HALVED, diverged=list(range(8))))
    assert (suite["practical_verdict"], suite["aggregate"]["gain"]) == ("inconclusive", 0)
    assert column(suite, "p_holm") == [1]


def test_seeds_that_were_added_because_of_the_scores_stay_out_of_the_mean():
    grown = content(HALVED * 2, BASELINE * 2, alpha=0.017)
    grown["provenance"]["config"]["seeds"] = "auto"
    suite = judged(a=grown)
    assert (suite["aggregate"]["seeds"], codes(suite)) == (list(range(8)), {"fewer_seeds"})
    assert column(suite, "p_holm") == [pytest.approx(2 / 2**16 * 0.05 / 0.017)]


def test_too_few_seeds_for_the_tracks_is_said():
    assert "underpowered" not in codes(judged(**dict.fromkeys("abcdef", content(HALVED))))
    suite = judged(**dict.fromkeys("abcdefg", content(HALVED)))  # 7 × 2 / 256 is over 0.05
    assert ("underpowered" in codes(suite), set(column(suite, "practical_verdict"))) == (
        True,
        {"inconclusive"},
    )


def test_a_dearer_idea_s_small_leads_do_not_add_up_to_a_clean_win():
    first = content([*HALVED[:4], *BASELINE[4:]])
    second = content([*BASELINE[:4], *HALVED[4:]])
    first["references"] = second["references"] = {"mean": 100.0}  # so that both arms have learnt
    clean = judged(a=first, b=second)
    assert (clean["practical_verdict"], clean["doubts"]) == ("helps", [])
    assert set(column(clean, "verdict_alone")) == {"inconclusive"}
    second["idea"]["params"] *= 3
    assert [(d["code"], d["tracks"]) for d in judged(a=first, b=second)["doubts"]] == [
        ("cost_mismatch", ["b"])
    ]


def test_neutral_needs_equivalence_on_every_track():
    close = content([score + (-1) ** seed / 100 for seed, score in enumerate(BASELINE)], margin=0.05)
    assert judged(a=close, b=close)["practical_verdict"] == "neutral"
    assert judged(a=close, b=content(MIXED, margin=0.05))["practical_verdict"] == "inconclusive"


def test_the_headline_does_not_let_the_mean_hide_a_loss():
    suite = summarise("trial", {"a": content(HALVED), "b": content(HALVED), "c": content(DOUBLED)})
    assert "mine beats the baselines of the suite trial on average, but it loses on 1 track." in str(suite)
    bars = {line.split()[0]: line for line in str(suite).splitlines() if "│" in line}
    assert ("│█" in bars["a"], "█│" in bars["a"], "█│" in bars["c"]) == (True, False, True)


def test_the_methods_are_a_paragraph_only_where_every_track_s_report_is_at_hand():
    one, two = (content(HALVED, track=track) for track in ("one", "two"))
    whole = summarise("both", {"one": bench.Report(one), "two": bench.Report(two)})._repr_markdown_()
    part = summarise("both", {"one": bench.Report(one), "two": two})._repr_markdown_()
    assert "on the tasks one and two." in whole and "We compared" not in part
    for text in (whole, part):
        assert (text.count("10 tuning trials"), text.count("Holm's correction for 2 tracks")) == (1, 1)
