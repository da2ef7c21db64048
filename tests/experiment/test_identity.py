"""An experiment is known by what it runs, and a report of the first release by what it recorded."""

import shutil
import sys
from dataclasses import replace

import jax
import pytest

import bench
from bench.experiment.backends.jax.request import make_plan
from bench.experiment.fingerprint.changes import changes
from bench.experiment.fingerprint.identity import experiment_id, provenance_of
from bench.report.files import require_room
from bench.report.report import record_of
from bench.workflows.rerun import request
from bench.workflows.rerun.rebuild import plan_again
from tests.support import BOUNDED, CURVED, LINEAR, RATES, ROOT, SHORT, TOY, run

SAMPLE = ROOT / "tests/formats/samples/report-2"
IDEA = """\
import bench, jax, jax.numpy as jnp
from helper import GAIN

def build(mode="plain"):
    def apply(params, x):
        drive = GAIN * x @ params
        return jnp.tanh(drive) if mode == "squashed" else 1 * drive

    return bench.Model(lambda key, x: jax.random.normal(key, (2, 8)), apply)

idea = bench.Idea(build, name="mine", grid={"mode": ["plain", "squashed"]})
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def write(source=IDEA, gain=1.0):
        (tmp_path / "mine.py").write_text(source)
        (tmp_path / "helper.py").write_text(f"GAIN = {gain}")
        return make_plan(
            "mine.py", TOY, baseline=LINEAR, protocol=SHORT, sweep={"lr": [0.004, 0.02, 0.1, 0.5, 2.5]}
        )

    return write


def test_tidying_changes_no_experiment_and_another_computation_does(write):
    first = experiment_id(write())
    tidied = "# A remark.\n" + IDEA.replace("drive", "hidden").replace("apply", "forward")
    assert experiment_id(write(tidied)) == first
    assert len({first, experiment_id(write(gain=2.0)), experiment_id(write(IDEA.replace("1 *", "2 *")))}) == 3


def test_what_judges_a_score_belongs_to_the_experiment_though_no_trained_program_shows_it():
    def identity(idea=CURVED, track=TOY):
        return experiment_id(make_plan(idea, track, baseline=LINEAR))

    mean_size = replace(BOUNDED, measure=lambda probe: abs(probe.outputs).mean())
    others = [
        identity(replace(CURVED, signatures=[mean_size])),
        identity(replace(CURVED, signatures=[replace(BOUNDED, high=2.0)])),
        identity(track=replace(TOY, metric=replace(TOY.metric, name="fit", higher_is_better=True))),
        identity(track=replace(TOY, references={"mean": lambda train, validation: lambda x: x[:, 0, :1]})),
    ]
    assert len({identity(), identity(), *others}) == 5


def test_odd_values_in_an_idea_or_a_track_are_stored_and_are_no_change(tmp_path):
    idea = replace(CURVED, claim=("It saturates.",), signatures=[replace(BOUNDED, low=False)], ablation=None)
    track = replace(TOY, name=7, version=(1, 2), data=["my data"])
    report = bench.load(run(idea, track).save(tmp_path))
    assert "It saturates." in str(report)
    assert report.to_dict()["provenance"]["track_version"] == [1, 2]
    assert changes(report, make_plan(idea, track, baseline=LINEAR, protocol=SHORT, sweep=RATES)) == []


@pytest.mark.slow
def test_an_edit_that_only_the_chosen_setting_reaches_is_a_change(write):
    write()
    report = run("mine.py")
    assert report.to_dict()["idea"]["best_cfg"]["mode"] == "squashed"
    assert changes(report, write(IDEA.replace("drive", "hidden"))) == []
    for plan in (write(IDEA.replace("tanh", "sin")), write(gain=2.0)):
        assert [change.what for change in changes(report, plan)] == ["the idea's source"]


def test_a_program_that_calls_back_into_python_is_known_by_its_source(write):
    printing = IDEA.replace("        drive =", "        jax.debug.print('x')\n        drive =")
    plan = write(printing)
    first = experiment_id(plan)
    assert set(provenance_of(plan).program_hashes) == {"model", "track"}
    assert experiment_id(write(printing)) == first != experiment_id(write(f"# A remark.\n{printing}"))


def released():
    """The first release's run of built-ins, as if their files had been tidied since."""
    report = bench.load(SAMPLE)
    content = report.to_dict()
    hashes = dict.fromkeys(("idea", "model", "track"), "0123")
    content["provenance"] |= {"file_hashes": hashes, **{f"{part}_source_hash": "0123" for part in hashes}}
    record = record_of(report)
    return replace(report, _content=content), plan_again(record, request.config_with(record, {}))


def test_a_built_in_that_was_tidied_since_the_first_release_has_not_changed():
    assert changes(*released()) == []


def test_a_built_in_that_now_computes_something_else_has():
    report, plan = released()

    def generate(key, split, count):
        return plan.backend.track.generate(jax.random.fold_in(key, 1), split, count)

    assert changes(
        report,
        replace(plan, backend=replace(plan.backend, track=replace(plan.backend.track, generate=generate))),
    )
    other = make_plan("lstm", "dynamics").idea
    found = changes(
        report,
        replace(
            plan, idea=replace(plan.idea, build=other.build, grid={}, fixed={}, traced=(), ablation=None)
        ),
    )
    assert [change.what for change in found] == ["the idea's source"]


def test_the_first_release_s_folder_takes_its_own_experiment_again_and_no_other(tmp_path):
    folder, (_, plan) = shutil.copytree(SAMPLE, tmp_path / "run"), released()
    assert require_room(folder, provenance_of(plan)).provenance.experiment != experiment_id(plan)
    with pytest.raises(bench.InputError, match="different experiment"):
        require_room(folder, provenance_of(replace(plan, seed_source=(4, 5))))
