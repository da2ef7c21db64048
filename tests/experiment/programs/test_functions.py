"""The protocol and its guards, on functions whose best rate is known."""

import math
import random
import sys

import numpy as np
import pytest

import bench
from tests.formats.support import SCHEMA, closed, faults
from tests.support import LINEAR, TOY, codes, trainer_for


def toy(best=0.003, factor=1.0, calls=None):
    def train(seed, lr):
        if calls is not None:
            calls.append((factor, seed, lr))
        loss = factor * (1 + math.log10(lr / best) ** 2) * random.Random(seed).uniform(1, 2)
        return {"val_loss": loss, "test_loss": np.float64(loss + 1), "note": "text"}

    return train


def judged(idea, baseline=None, **options):
    options = {"select": "val_loss", "score": "test_loss", **options}
    return bench.run_external(idea, baseline or toy(), **options)


def test_a_real_gain_helps_and_makes_an_ordinary_report(tmp_path):
    report = judged(toy(factor=0.8))
    content = report.to_dict()
    assert (report.practical_verdict, report.system_verdict, codes(content)) == ("helps", "partial", set())
    assert content["comparison"]["p_value"] == 2 / 2**8
    assert all(0.001 < setting["lr"] < 0.009 for setting in content["idea"]["per_seed_cfg"])
    assert faults(content, closed(SCHEMA)) == []
    assert "no leak test" in " ".join(str(report).split())
    assert "s/run" in report.to_table()
    assert bench.load(report.save(tmp_path)) == report
    assert bench.audit(tmp_path).warnings == ()


def test_the_score_is_that_of_the_run_which_the_other_figure_chose():
    def misleading(seed, lr):
        return {"val_loss": toy()(seed, lr)["val_loss"], "test_loss": lr}

    idea = judged(misleading).to_dict()["idea"]
    assert idea["per_seed"] == [setting["lr"] for setting in idea["per_seed_cfg"]]


def test_the_arms_take_turns_at_the_same_rates_and_as_often_as_announced(capsys):
    calls = []
    judged(toy(factor=0.8, calls=calls), toy(calls=calls), progress=True)
    said = capsys.readouterr().err.splitlines()
    assert f"{len(calls)} runs are needed" in said[0]
    assert said[1].endswith("left")
    assert all(
        one[0] != other[0] and one[1:] == other[1:]
        for one, other in zip(calls[::2], calls[1::2], strict=True)
    )
    assert abs(sum(1 if call[0] == 1 else -1 for call in calls[::2])) <= 2


def test_a_program_that_only_imports_a_notebook_s_kernel_still_sees_its_progress(capsys):
    pytest.importorskip("ipykernel")
    judged(toy(factor=0.8), progress=True)
    assert " left\n" in capsys.readouterr().err


def test_a_best_rate_outside_the_range_is_found():
    idea = judged(toy(best=1.0)).to_dict()["idea"]
    assert 0.3 < idea["best_cfg"]["lr"] < 3


def test_an_arm_gets_the_keys_of_the_grid_that_it_names():
    def idea(seed, lr, gain):
        return toy(factor=gain)(seed, lr)

    content = judged(idea, grid={"gain": [0.1, 5.0]}).to_dict()
    assert (content["idea"]["best_cfg"]["gain"], set(content["baseline"]["best_cfg"])) == (0.1, {"lr"})


def test_a_grid_that_is_too_large_for_the_trials_is_said_and_doubts_a_win_over_it():
    def baseline(seed, lr, gain):
        return toy(factor=gain)(seed, lr)

    small, large = (judged(toy(factor=0.5), baseline, grid={"gain": range(1, count)}) for count in (8, 21))
    assert (small.to_dict()["protocol"]["trials"], codes(small.to_dict())) == (12, set())
    assert codes(large.to_dict(), "doubts") == {"grid_untried"}
    assert "9 of its 20 values" in " ".join(str(large).split())


@pytest.mark.parametrize(
    "figures",
    [
        {"select": "val_loss", "score": "test_acc"},
        {"select": "val_loss", "score": "test_top1", "higher_is_better": True},
        {"select": "val_top1", "score": "test_top1", "higher_is_better": True},
        {"select": "val_top1", "score": "test_loss", "select_higher_is_better": True},
    ],
)
def test_each_metric_has_its_own_direction(figures):
    def both_ways(factor):
        def train(seed, lr):
            losses = toy(factor=factor)(seed, lr)
            rising = dict.fromkeys(("val_top1", "test_top1", "test_acc"), 1 / (1 + losses["val_loss"]))
            return losses | rising

        return train

    content = judged(both_ways(0.5), both_ways(1), **figures).to_dict()
    assert (content["practical_verdict"], content["doubts"]) == ("helps", [])
    assert all(0.001 < setting["lr"] < 0.009 for setting in content["idea"]["per_seed_cfg"])


@pytest.mark.parametrize(("margin", "is_shown"), [(0.5, True), (0.05, False)])
def test_a_smaller_model_is_said_to_be_no_worse_only_where_the_interval_shows_it(margin, is_shown):
    def sized(factor, params):
        return lambda seed, lr: toy(factor=factor)(seed, lr) | {"params": params}

    report = judged(sized(1.2, 130), sized(1, 1000), margin=margin)
    assert (report.practical_verdict != "helps", report.to_dict()["comparison"]["no_worse"]) == (
        True,
        is_shown,
    )
    assert ("no worse than the margin of 50%, at 0.13 of the" in " ".join(str(report).split())) == is_shown
    assert ("cost_mismatch" in codes(report.to_dict())) != is_shown


def test_an_ignored_seed_gives_no_verdict_although_the_rates_make_the_scores_differ(tmp_path):
    report = judged(lambda seed, lr: toy(factor=0.5)(0, lr), lambda seed, lr: toy()(0, lr))
    assert len(set(report.to_dict()["idea"]["per_seed"])) > 4
    assert (report.practical_verdict, codes(report.to_dict()) - {"underpowered"}) == (
        "inconclusive",
        {"seed_ignored"},
    )
    assert "inconsistent" not in codes(bench.audit(report.save(tmp_path)).to_dict())


def test_a_tie_of_two_seeds_is_not_an_ignored_seed():
    assert "seed_ignored" not in codes(judged(lambda seed, lr: toy()(max(seed, 1), lr)).to_dict())


@pytest.mark.parametrize(
    ("code", "idea", "baseline", "options"),
    [
        ("rate_ignored", toy(factor=0.1), lambda seed, lr: toy()(seed, 0.1), {}),
        ("not_tuned", lambda seed: toy(factor=0.5)(seed, 1), lambda seed: toy()(seed, 1), {}),
        ("not_tuned", toy(factor=0.5), toy(), {"lr": 0.01}),
        ("selection_on_test", toy(factor=0.5), toy(), {"score": None}),
        (
            "cost_mismatch",
            lambda seed, lr: toy(factor=0.5)(seed, lr) | {"params": 200},
            lambda seed, lr: toy()(seed, lr) | {"params": 100},
            {},
        ),
    ],
)
def test_a_guard_doubts_the_win(code, idea, baseline, options):
    content = judged(idea, baseline, **options).to_dict()
    assert code in codes(content, "doubts")
    assert faults(content, closed(SCHEMA)) == []


def test_a_slow_idea_is_doubted(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("time.perf_counter", lambda: clock[0])

    def taking(seconds, factor):
        def train(seed, lr):
            clock[0] += seconds
            return toy(factor=factor)(seed, lr)

        return train

    (doubt,) = judged(taking(30, 0.5), taking(10, 1)).to_dict()["doubts"]
    assert "takes 3 times as long" in doubt["message"]


def test_a_function_may_return_a_list_for_a_prefix_to_reduce():
    def overfitting(factor):
        def train(seed, lr):
            losses = toy(factor=factor)(seed, lr)
            return losses | {"val_loss": [3, losses["val_loss"], 1 / lr]}

        return train

    chosen = judged(overfitting(0.8), overfitting(1), select="mean1:val_loss").to_dict()["idea"]["best_cfg"]
    assert chosen["lr"] > 0.1
    content = judged(overfitting(0.2), overfitting(0.3), select="min:val_loss").to_dict()
    assert (0.001 < content["idea"]["best_cfg"]["lr"] < 0.009, codes(content)) == (True, set())


def test_one_program_twice_is_noticed():
    assert "same_program" in codes(judged(toy()).to_dict())


def test_a_later_crash_or_nan_counts_as_diverged_and_keeps_its_log(tmp_path):
    def fragile(seed, lr):
        if seed == 3:
            sys.exit("out of luck")
        return {"val_loss": math.nan} if seed == 5 else toy(factor=0.5)(seed, lr)

    report = judged(fragile)
    content = report.to_dict()
    assert content["idea"]["diverged"] == [3, 5]
    assert content["idea"]["per_seed"][3] == max(content["baseline"]["per_seed"])
    assert {"diverged", "failed_runs"} <= codes(content)
    assert "out of luck" in (report.save(tmp_path) / "bench_run.log").read_text()


@pytest.mark.parametrize(
    ("idea", "options", "message"),
    [
        (lambda seed, lr: 1 / 0, {}, "first run of idea raised ZeroDivisionError"),
        (
            toy(),
            {"score": "tset_loss", "higher_is_better": False},
            "no metric named 'tset_loss'. It gave: val_loss, test_loss",
        ),
        (lambda lr: 1, {}, "takes no seed"),
        (lambda seed: 1, {}, "Only one arm takes the rate"),
        ("train {seed} {lr}", {}, "two of a kind"),
        ("train {seed} {lr} {rate}", {}, "Unknown placeholder 'rate'"),
        ("train {seed} {lr} {", {}, "literal brace"),
        ("train {seed} '{lr}", {}, "No closing quotation"),
        (toy(), {"grid": {"width": [1, 2]}}, "neither arm takes it"),
        (toy(), {"lr": (0.1, 0.001)}, "the lowest and the highest"),
        (toy(), {"grid": {"data": ["s3://me:word@bucket"]}}, "holds a secret"),
        (toy(), {"select": "mean0:val_loss"}, "mean of no values"),
        (toy(), {"figure": {"a": "no group"}}, "needs one group"),
        (toy(), {"lr": (0, 1)}, "above 0"),
        (toy(), {"jobs": 2}, "are for commands"),
        (toy(), {"seeds": [1, 1]}, "Duplicate seeds"),
        (toy(), {"higher_is_better": True}, "says that lower is better, but --higher-is-better"),
        (toy(), {"select": "val_top1", "score": "test_top1"}, "--higher-is-better or --lower-is-better"),
        (toy(), {"select": "val_dice"}, "--select-higher-is-better or --select-lower-is-better"),
    ],
)
def test_bad_input_is_refused(idea, options, message):
    with pytest.raises(bench.InputError, match=message):
        judged(idea, **options)


def test_a_pytorch_module_is_pointed_here():
    module = type("Module", (), {"__module__": "torch.nn.modules.module", "__call__": lambda self: None})
    net = type("Net", (module,), {})
    for given in (net, net()):
        with pytest.raises(bench.InputError, match=r"Net is a PyTorch module.*run_external"):
            bench.Idea(given)
    with pytest.raises(bench.InputError, match="run_external"):
        bench.run(bench.Idea(lambda: net()), TOY, baseline=LINEAR)


def test_examples_are_those_that_the_kits_own_arms_get():
    splits = bench.examples(TOY, seed=3)
    with trainer_for(LINEAR) as trainer:
        for split in ("train", "validation", "test"):
            for ours, theirs in zip(splits[split], trainer.data.examples(3, split), strict=True):
                assert type(ours) is np.ndarray and ours.flags.writeable
                np.testing.assert_array_equal(ours, theirs)


def test_examples_of_a_track_with_fixed_data_are_values_and_not_indices():
    x = np.random.default_rng(0).normal(size=(100, 4, 2))
    splits = bench.examples(bench.Track.from_arrays(x, x.sum((1, 2))))
    assert np.concatenate([batch.x for batch in splits.values()]).shape == x.shape
