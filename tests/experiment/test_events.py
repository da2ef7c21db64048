import threading
import warnings
from collections import Counter
from dataclasses import replace

import pytest

import bench
from bench.experiment.backends.jax import context
from bench.training import cache, resumable, store
from tests.support import CURVED, LINEAR, RATES, SLOW_START, TOY, layer, run

BRIEF = {"name": "brief", "trials": 2, "tuning_seeds": 1, "finalists": 2}
PLAIN = bench.Idea(layer, name="plain")


@pytest.fixture
def empty_store(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "private_cache", lambda name: cache.DiskCache(tmp_path))
    return tmp_path


def brief(callback, idea=PLAIN, **options):
    return run(idea, **{"protocol": BRIEF, "seeds": 2, "callback": callback, **options})


def of(kind, events, arm=None):
    return [each for each in events if isinstance(each, kind) and arm in (None, getattr(each, "arm", None))]


def phases(events):
    return [(each.phase, each.arm) for each in of(bench.PhaseEvent, events)]


def curves(events, arm):
    found = {}
    for each in of(bench.ValidationEvent, events, arm):
        found.setdefault((each.setting["lr"], each.seed), []).append((each.step, each.score))
    return found


def program(seed, lr):
    return {"val": (lr - 0.01) ** 2 + seed, "test": 2.0 + seed}


def external(callback, idea=program):
    return bench.run_external(
        idea, program, select="val", score="test", higher_is_better=False, seeds=2, callback=callback
    )


def test_the_events_tell_what_the_report_holds():
    events = []
    report = brief(events.append, CURVED, ablate=True)
    arms = ("baseline", "idea", "ablation")
    tuned = [(phase, arm) for arm in arms for phase in ("tune", "test")]
    assert phases(events) == [("check", None), *tuned, ("measure", None)]
    assert of(bench.VerdictEvent, events) == events[-1:] and events[-1].report is report
    assert {each.track for each in events} == {"toy"}
    for arm in arms:
        saved, kept, told = report.to_dict()[arm], report.curves(arm), curves(events, arm)
        trials = of(bench.TrialEvent, events, arm)
        assert [(each.setting, each.stage, list(each.seeds), each.score) for each in trials] == [
            (each["cfg"], each["stage"], each["seeds"], each["mean"])
            for each in saved["sweep"] + saved["run_off"]
        ]
        numbered = {
            (each.trial, each.setting["lr"]) for each in trials + of(bench.ValidationEvent, events, arm)
        }
        assert numbered == {(at, each["cfg"]["lr"]) for at, each in enumerate(saved["sweep"])}
        for trial in saved["sweep"]:
            assert told[trial["cfg"]["lr"], 1_000_000] == [(96, trial["mean"])]  # 12 epochs of 8 steps
        for seed, row in enumerate(kept["validation"]):
            assert told[saved["best_cfg"]["lr"], seed] == list(
                zip(kept["validation_steps"], row, strict=True)
            )


def test_a_callback_changes_nothing_and_hears_the_same_of_stored_lanes(empty_store):
    def meddle(event):
        fresh.append(repr(event))
        getattr(event, "setting", {}).clear()

    fresh, stored = [], []
    watched, keys = brief(meddle).to_dict(), set(empty_store.rglob("*"))
    alone = brief(None).to_dict()
    brief(lambda event: stored.append(repr(event)))
    assert watched["timing"]["reused_steps"] == alone["timing"]["steps"] == 0
    assert keys and keys == set(empty_store.rglob("*"))
    assert watched | {"timing": None} == alone | {"timing": None}
    assert Counter(fresh) == Counter(stored)


@pytest.mark.parametrize("threads", [1, 2])
def test_scores_come_on_the_caller_s_thread_while_a_lane_trains(threads, empty_store, monkeypatch):
    placement, save = replace(context.choose_placement(), threads=threads), resumable.ResumableTraining._save
    has_scored, was_told_first, callers = threading.Event(), [], set()

    def save_once_told(*arguments):
        was_told_first.append(has_scored.wait(timeout=2))
        return save(*arguments)

    def callback(event):
        callers.add(threading.current_thread())
        if isinstance(event, bench.ValidationEvent):
            has_scored.set()

    monkeypatch.setattr(context, "choose_placement", lambda: placement)
    monkeypatch.setattr(resumable.ResumableTraining, "_save", save_once_told)
    brief(callback, protocol={"name": "fast", "trials": 1})
    assert was_told_first and all(was_told_first)
    assert callers == {threading.current_thread()}


def test_ctrl_c_in_a_callback_interrupts_and_the_next_run_tells_whole_curves(empty_store):
    def interrupt(event):
        if isinstance(event, bench.ValidationEvent) and event.seed == 0:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        brief(interrupt)
    events = []
    report = brief(events.append)
    assert report.to_dict()["timing"]["reused_steps"] >= 2 * 96
    steps = [step for step, _ in curves(events, "baseline")[RATES["lr"][0], 0]]
    assert steps == list(report.curves()["validation_steps"])


def test_under_a_target_a_trial_has_its_cost_and_a_validation_its_score():
    events = []
    content = brief(events.append, baseline=SLOW_START, judge="steps").to_dict()
    assert phases(events)[:3] == [("check", None), ("target", "baseline"), ("tune", "baseline")]
    costs = [trial["mean"] for trial in content["idea"]["sweep"] + content["idea"]["run_off"]]
    assert [each.score for each in of(bench.TrialEvent, events, "idea")] == costs
    chosen = curves(events, "idea")[content["idea"]["best_cfg"]["lr"], 0]
    assert min(score for _, score in chosen) == content["idea"]["arrival"]["best"][0]


def test_a_suite_tells_each_track_and_warns_once_of_a_failing_callback():
    def fail(event):
        events.append(event)
        raise ConnectionError("the tracker is down")

    events, tracks = [], [TOY, replace(TOY, name="other")]
    options = {"baseline": LINEAR, "protocol": BRIEF, "sweep": RATES, "seeds": 2, "progress": False}
    with pytest.warns(UserWarning, match="ConnectionError: the tracker is down\n.*test_events.py") as caught:
        suite = bench.run_suite(PLAIN, tracks, callback=fail, **options)
    assert len([each for each in caught if "callback" in str(each.message)]) == 1
    assert [(each.track, each.report) for each in of(bench.VerdictEvent, events)] == [*suite.reports.items()]
    assert len(suite.reports) == 2


def test_a_report_survives_a_failing_callback_where_warnings_are_errors(capsys):
    with warnings.catch_warnings(action="error"):
        assert external(lambda event: 1 / 0).practical_verdict == "inconclusive"
    assert capsys.readouterr().err.count("ZeroDivisionError") == 1


def test_a_program_s_score_is_told_before_its_next_run():
    def idea(seed, lr):
        told_so_far.append(len(of(bench.ValidationEvent, events, "idea")))
        return {"val": program(seed, lr)["val"] + 10, "test": 1.0 + seed}

    events, told_so_far = [], []
    report = external(events.append, idea)
    assert told_so_far == list(range(report.to_dict()["idea"]["runs"]["count"]))
    in_turns = [(phase, arm) for phase in ("tune", "test") for arm in ("baseline", "idea")]
    assert phases(events) == [("check", None), *in_turns] and events[-1].report is report
    for arm, offset in (("baseline", 0), ("idea", 10)):
        for each in of(bench.ValidationEvent, events, arm):
            assert (each.step, each.score) == (0, program(each.seed, **each.setting)["val"] + offset)
        assert sorted((each.score, *each.seeds) for each in of(bench.TrialEvent, events, arm)) == sorted(
            (each["mean"], *each["seeds"]) for each in report.to_dict()[arm]["sweep"]
        )


async def _never_awaited(*event): ...


NEVER_RUN = [_never_awaited, type("Async", (), {"__call__": _never_awaited})(), lambda event: (yield)]


@pytest.mark.parametrize("callback", ["mlflow", [print], False, lambda: 0, lambda a, b: 0, *NEVER_RUN])
def test_what_cannot_take_an_event_is_refused_before_training(callback, empty_store):
    for start in (brief, external, lambda callback: bench.run_suite(PLAIN, [TOY], callback=callback)):
        with pytest.raises(bench.InputError, match="callback must be a function of one event"):
            start(callback)
    assert not list(empty_store.iterdir())
