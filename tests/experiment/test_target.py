"""Arms that are judged by the steps, FLOPs or time that it takes them to reach a target."""

import json
import math
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import bench
from bench.cli.main import main
from bench.experiment.backends.jax.request import make_plan
from bench.experiment.backends.jax.target import Target
from bench.experiment.fingerprint.identity import config_of, experiment_id
from bench.experiment.tuning.tuner import Trial, ranked
from bench.report.report import record_of
from bench.report.warnings import doubts_among, warnings_of
from bench.stats.paired import compare_paired
from bench.training.trainer import Trained, Trainer
from tests.formats.support import SCHEMA, closed, faults
from tests.support import CURVED, LINEAR, SETTING, SLOW_START, TOY, a_race, codes, layer, run, trainer_for

PLAIN = bench.Idea(layer, name="plain")
STEPS = TOY.budget.steps


def first_crossings(report, arm, target, last=STEPS):
    """In the protocol's steps, read off the saved curves."""
    curves = report.curves(arm)
    steps = [curves["validation_steps"][row <= target] for row in curves["validation"]]
    return [float(met[0]) * STEPS / last if met.size else None for met in steps]


@pytest.mark.slow
def test_the_cost_is_the_first_check_that_meets_the_target():
    report = a_race()
    content = report.to_dict()
    judge = content["judge"]
    assert (content["metric"], judge["metric"], judge["resolution"]) == ("steps to target", "MSE", 2)
    for arm in ("idea", "baseline"):
        crossings = first_crossings(report, arm, judge["target"])
        assert content[arm]["arrival"]["steps"] == crossings
        assert content[arm]["arrival"]["missed"] == [at for at, step in enumerate(crossings) if step is None]
        assert content[arm]["per_seed"] == [step or STEPS + 2 for step in crossings]
    assert faults(content, closed(SCHEMA)) == []


def test_the_verdict_gives_the_share_of_the_steps_and_how_fine_it_is():
    content, text = a_race().to_dict(), " ".join(str(a_race()).split())
    share = np.exp(np.log(np.divide(content["idea"]["per_seed"], content["baseline"]["per_seed"])).mean())
    assert a_race().practical_verdict == "helps"
    assert re.search(
        rf"plain reaches the baseline's score in {share:.2g} of the steps \(0\.\d+ to 0\.\d+\)", text
    )
    assert "checked every 2 steps of 96" in text
    assert "Seeds that have arrived" in a_race()._repr_html_()
    assert "Test steps" not in a_race().to_table()


def test_tuning_aims_at_the_cost():
    idea = a_race().to_dict()["idea"]
    assert all(cost == round(cost) >= 2 for trial in idea["sweep"] for cost in trial["per_seed"])
    chosen = min(idea["run_off"], key=lambda trial: trial["mean"])
    assert (chosen["cfg"], chosen["per_seed"]) == (idea["best_cfg"], idea["per_seed"])


def test_the_baseline_sets_its_target_on_other_seeds():
    elsewhere = run(PLAIN, baseline=SLOW_START, judge="steps", seeds=[77])
    assert elsewhere.to_dict()["judge"]["target"] == a_race().to_dict()["judge"]["target"]


def test_the_audit_agrees_and_sees_an_edited_arrival(tmp_path):
    audit = bench.audit(a_race().save(tmp_path)).to_dict()
    assert (audit["practical_verdict"], codes(audit)) == ("helps", codes(a_race().to_dict()))
    content = a_race().to_dict()
    content["idea"]["arrival"]["steps"][0] = None
    (tmp_path / "edited.json").write_text(json.dumps(content))
    assert "`idea.per_seed[0]` is" in str(bench.audit(tmp_path / "edited.json"))


def test_a_target_that_neither_arm_reaches_gives_no_verdict_and_names_the_best_scores(tmp_path):
    report = run(PLAIN, baseline=SLOW_START, judge="steps", target=1e-9, margin=0.1)
    content = report.to_dict()
    (message,) = [each["message"] for each in content["warnings"] if each["code"] == "target_missed"]
    assert f"{report.curves('idea')['validation'].min():.3g} for plain" in message
    assert f"{report.curves('baseline')['validation'].min():.3g} for slow" in message
    assert content["idea"]["arrival"]["missed"] == content["protocol"]["seeds"]
    assert report.practical_verdict == bench.audit(report.save(tmp_path)).practical_verdict == "inconclusive"


def a_lane(*scores):
    return Trained({}, 0, None, np.zeros((len(scores), 3)), 0.0, dict(enumerate(scores, 1)))


@pytest.mark.parametrize(
    ("scores", "higher_is_better", "steps"),
    [
        ((0.9, 0.5, 0.7, 0.1), False, 4),  # of the protocol's 8, since the lane took batches twice as large
        ((0.1, 0.4, 0.6, 0.2), True, 6),
        ((0.9, 0.8, 0.7, 0.6), False, math.inf),
        ((0.9, 0.1, 9.0, math.nan), False, math.inf),
    ],
)
def test_an_arrival_on_paper(scores, higher_is_better, steps):
    assert Target("steps", 0.5, higher_is_better, 8).steps_to_reach(a_lane(*scores)) == steps


@pytest.mark.parametrize("batch_size", [3, 8])
def test_no_batch_size_arrives_sooner_by_rounding(batch_size):
    """Any model meets this target at once, so at the first of the protocol's checks."""
    setting = SETTING | {"batch_size": batch_size}
    with trainer_for(PLAIN) as usual:
        trainer = Trainer(PLAIN, usual.protocol, usual.data, usual.runtime, curve_decides=True)
        ((lane,),) = trainer.train([setting], [0], True)
    assert Target("steps", 1e9, False, STEPS).steps_to_reach(lane) == 2
    if batch_size == 8:  # half the protocol's
        assert list(lane.validation) == [2 * math.ceil(STEPS * check / 50) for check in range(1, 51)]


def test_of_trials_that_never_arrive_the_nearest_ranks_first_and_a_diverged_one_last():
    target, trainer = (
        Target("steps", 0.5, True, 2),
        type("Any", (), {"programs": lambda self, setting: None})(),
    )
    curves = [(0.1, math.nan), (0.1, 0.2), (0.1, 0.4), (0.1, 0.9), (0.6, 0.5)]
    trials = [
        target.aimed(Trial({"at": at}, "", "validation", (0,), curve[-1:]), [a_lane(*curve)], trainer, 3.0)
        for at, curve in enumerate(curves)
    ]
    assert [trial.setting["at"] for trial in ranked(trials, False)] == [4, 3, 2, 1, 0]


def raced(cost, baseline, idea, whole=(96, 96), target=0.5):
    """The warnings of a run whose seeds arrive after these steps, and the codes that put a win in doubt."""
    record, arms, worst = record_of(a_race()), {}, max(whole) * 98 / 96
    for role, steps, end in zip(("baseline", "idea"), (baseline, idea), whole, strict=True):
        missed = [seed for seed, step in enumerate(steps) if math.isnan(step)]
        arrival = record.arms[role].arrival.replace(steps=steps, missed=missed, whole=[end] * 8)
        costs = [worst if math.isnan(step) else step * end / 96 for step in steps]
        arms[role] = record.arms[role].replace(arrival=arrival, per_seed=costs, flops=end)
    comparison = compare_paired(*(arm.per_seed for arm in arms.values()))
    judge = record.judge.replace(cost=cost, target=target)
    record = record.replace(**arms, comparison=comparison, judge=judge, matched={})
    return {doubt.code for doubt in doubts_among(warnings_of(record), record)} - {"grid_edge"}


@pytest.mark.parametrize(
    ("arguments", "doubts"),
    [
        (("steps", [80] * 8, [40] * 8), set()),
        (("steps", [math.nan] * 8, [40] * 8), set()),
        (("steps", [80] * 8, [40] * 8, (96, 150)), {"cost_mismatch"}),
        (("flops", [80] * 8, [40] * 8, (96, 150)), set()),
        (("flops", [math.nan] * 8, [80] * 8, (96, 150)), {"target_missed"}),  # the baseline stopped sooner
        (("flops", [2] * 8, [2] * 8, (96, 48)), {"coarse_target"}),
        (("time", [80] * 8, [80] * 8, (96, 92)), {"clock_noise"}),
        (("steps", [80] * 8, [40] * 8, (96, 96), 5.0), {"no_learning"}),
    ],
)
def test_what_puts_a_win_in_doubt(arguments, doubts):
    assert raced(*arguments) == doubts


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"judge": "step"}, "Did you mean 'steps'"),
        ({"target": 0.1}, "Add judge=steps"),
        ({"judge": "steps", "target": "load"}, "track.target"),
        ({"judge": "steps", "target": math.nan}, "validation score to reach"),
        ({"judge": "steps", "target": True}, "validation score to reach"),
        ({"judge": "time", "protocol": "v1"}, "takes no judge=time"),
        ({"judge": "steps", "protocol": "fast", "seeds": [1_000_001]}, "kept for tuning"),
    ],
)
def test_bad_input(options, words):
    with pytest.raises(bench.InputError, match=words):
        make_plan(CURVED, TOY, baseline=LINEAR, **options)


def test_the_judge_and_the_target_are_part_of_an_experiment_and_the_usual_ones_leave_no_trace():
    choices = [{}, {"judge": "steps"}, {"judge": "flops"}, {"judge": "steps", "target": 0}]
    plans = [make_plan(PLAIN, TOY, baseline=LINEAR, **options) for options in choices]
    assert len(set(map(experiment_id, plans))) == 4
    assert not {"judge", "target"} & set(config_of(plans[0]))


@pytest.mark.slow
def test_flops_are_the_steps_at_each_arm_s_price_under_fast_and_with_another_batch():
    idea = bench.Idea(ema=0.5, fixed={"batch_size": 8})
    report = run(idea, baseline=PLAIN, protocol="fast", judge="flops", target=0.8)
    content = report.to_dict()
    for arm, last in (("idea", 2 * STEPS), ("baseline", STEPS)):
        crossings, missed = first_crossings(report, arm, 0.8, last), content["judge"]["worst"]
        expected = [content[arm]["flops"] * steps if steps else missed for steps in crossings]
        assert sum(map(bool, crossings)) >= 6
        assert content[arm]["per_seed"] == pytest.approx(expected)
    assert content["idea"]["flops"] > 1.1 * content["baseline"]["flops"]
    assert "flops" not in content["matched"]


@pytest.mark.slow
def test_each_seed_is_timed_by_itself_and_the_arms_take_turns(monkeypatch):
    timed = []

    def step_seconds(trainer, setting, seeds):
        timed.append((trainer.idea.name, *seeds))
        return (1 + seeds[0]) * (1e-3 if trainer.idea.name == "plain" else 2e-3)

    monkeypatch.setattr(Trainer, "step_seconds", step_seconds)
    content = run(replace(PLAIN, name="twin"), baseline=PLAIN, judge="time", target=0.8).to_dict()
    assert timed[-16:-12] == [("plain", 0), ("twin", 0), ("twin", 1), ("plain", 1)]
    assert content["idea"]["per_seed"] == pytest.approx(
        [2 * each for each in content["baseline"]["per_seed"]]
    )


@pytest.mark.slow
def test_no_stored_curve_of_a_metric_in_numpy_decides():
    fit = bench.Metric.from_function(lambda p, y: -np.mean((p - y) ** 2), higher_is_better=True)
    options = {"judge": "steps", "target": -0.8, "protocol": {"trials": 1, "finalists": 1}, "seeds": 2}
    first, again = (run(PLAIN, replace(TOY, metric=fit), **options) for _ in range(2))
    assert again.to_dict()["timing"]["reused_steps"] == 0
    curves = first.curves("idea")
    expected = [min(curves["validation_steps"][row >= -0.8], default=None) for row in curves["validation"]]
    assert first.to_dict()["idea"]["arrival"]["steps"] == expected != [None, None]


@pytest.mark.slow
def test_a_control_is_judged_by_the_same_target():
    """The idea is the baseline's model under another name, so its schedule is all that it has."""
    twin = bench.Idea(lambda width=8: layer(width), name="twin")
    content = run(twin, baseline=SLOW_START, judge="steps", protocol="fast", seeds="auto").to_dict()
    assert content["controls"]["recipe"]["per_seed"] == content["idea"]["per_seed"]
    assert "confounded" in codes(content, "doubts")


@pytest.mark.slow
def test_a_run_its_rerun_its_confirmation_and_the_board_agree(tmp_path, monkeypatch, capsys):
    def printed(*words):
        capsys.readouterr()
        assert main([*words, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    monkeypatch.chdir(tmp_path)
    Path("plain.py").write_text("import bench\nfrom tests.support import layer\nidea = bench.Idea(layer)")
    Path("slow.py").write_text("from tests.support import SLOW_START as idea")
    Path("toy.py").write_text("from tests.support import TOY as track")
    files = ["idea=plain.py", "model=slow.py", "track=toy.py"]
    settings = [*files, "sweep.lr=[0.02,0.1,0.5]", "protocol.trials=6"]
    first = printed(*settings, "judge=steps", "target=0.8", "out=screen/steps")
    printed(*settings, "out=scores/run")
    assert first["practical_verdict"] == "helps"
    assert "judge=steps target=0.8" in first["provenance"]["command"]
    assert printed("rerun", "screen/steps", *files)["match"] == "exact"
    assert [each["outcome"] for each in printed("confirm", "screen", *files)["candidates"]] == ["confirmed"]
    cells = [cell for cell in printed("board", ".")["cells"] if cell["metric"] == "steps to target"]
    assert [(cell["verdict"], cell["rank"]) for cell in cells] == [("helps", 1)] * 2
