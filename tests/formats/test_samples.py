"""Files that this release wrote, which every later one must open whole. Never edit a sample."""

import json
import shutil
import warnings
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

import bench
from bench.cli.main import main
from bench.report.failure import read_failure
from bench.report.reading import read_report
from bench.training.cache import DiskCache
from bench.training.store import decode, encode
from bench.workflows.board.layout import board_of
from bench.workflows.board.records import as_json
from bench.workflows.confirm.record import read_confirmation
from bench.workflows.rerun import request
from bench.workflows.rerun.rebuild import plan_again
from bench.workflows.saved_runs import collect
from bench.workflows.scale import study
from bench.workflows.scale.record import read_scaling
from tests.formats.support import faults
from tests.support import codes

SAMPLES = Path(__file__).parent / "samples"
REPORTS = sorted(path.relative_to(SAMPLES).as_posix() for path in SAMPLES.rglob("bench_report.json"))


def read(path):
    return json.loads((SAMPLES / path).read_text())


def has_all_of(old, new):
    """Keys may have been added."""
    if isinstance(old, dict):
        return all(key in new and has_all_of(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(has_all_of, old, new))
    return old == new


@pytest.mark.parametrize("path", REPORTS)
def test_a_report_opens_fits_the_schema_and_saves_unchanged(path, tmp_path):
    report = bench.load(SAMPLES / path)
    assert report.to_dict() == read(path)
    assert faults(read(path)) == []
    assert "inconsistent" not in codes(bench.audit(SAMPLES / path).to_dict())
    assert read(report.save(tmp_path) / "bench_report.json") == read(path)


def test_the_envelope_opens_and_keeps_its_keys(tmp_path):
    old = read("report-2/verdict.json")
    report = bench.load(SAMPLES / "report-2/verdict.json")
    assert report.to_dict() == old["bench_report"] == read("report-2/bench_report.json")
    new = read(report.save(tmp_path) / "verdict.json")
    assert has_all_of({key: type(old[key]) for key in old}, {key: type(new[key]) for key in new})
    assert all(new[key] == old[key] for key in ("worked", "system_verdict", "mechanism_ok"))


def test_the_arrays_open_and_the_weights_still_predict(tmp_path):
    report = bench.load(SAMPLES / "report-2")
    with (
        np.load(SAMPLES / "report-2/trained.npz") as old,
        np.load(report.save(tmp_path) / "trained.npz") as new,
    ):
        np.testing.assert_equal(dict(new), dict(old))
        np.testing.assert_equal(report.curves("baseline")["loss"], old["baseline/curves/loss"])
        for arm in ("idea", "baseline"):
            with warnings.catch_warnings(action="ignore"):  # that the source has changed
                predicted = report.predictor(arm)(np.array(read("report-2/inputs.json")))
            np.testing.assert_allclose(predicted, old[f"{arm}/predictions"], rtol=1e-4, atol=1e-6)


def test_the_config_still_gives_its_experiment():
    record = read_report(SAMPLES / "report-2")
    plan = plan_again(record, request.config_with(record, {}))
    assert (plan.idea.fixed, plan.seeds, plan.backend.budget.steps) == ({"width": 4}, (0, 1), 2)


def test_version_1_opens_under_the_present_spellings(tmp_path):
    old, report = read("report-1/verdict.json"), bench.load(SAMPLES / "report-1")
    content = report.to_dict()
    assert content["baseline"]["per_seed"] == old["bench_report"]["baseline"]["full"]["per_seed"]
    assert content["idea"]["best_cfg"] == {"lr": 0.003, "leak": 0.1}
    assert [trial["mean"] for trial in content["idea"]["sweep"]] == [0.58, 0.425, 0.51]
    assert content["track_justification"] == old["bench_report"]["structural_match"]
    assert content["comparison"] == old["bench_report"]["comparison"]
    assert (report.practical_verdict, report.system_verdict) == ("helps", "worked")
    assert bench.audit(SAMPLES / "report-1").to_dict()["comparison"]["p_value"] == 2 / 256
    assert read(report.save(tmp_path) / "verdict.json") == old


def test_a_failure_opens():
    assert has_all_of(
        read("failure-1/failure.json"), read_failure(SAMPLES / "failure-1/failure.json").to_dict()
    )


def test_a_suite_opens_with_its_tracks(tmp_path):
    suite, old = bench.load_suite(SAMPLES / "suite-1"), read("suite-1/suite_report.json")
    assert list(suite.reports) == ["rollout", "parity"]
    assert read(suite.save(tmp_path) / "suite_report.json") == suite.to_dict() == old


def test_a_confirmation_opens_and_its_result_stands(tmp_path, capsys):
    path = "confirmation-1/confirmation-1/confirmation.json"
    assert has_all_of(read(path), read_confirmation(SAMPLES / path).to_dict())
    screen = shutil.copytree(SAMPLES / "confirmation-1", tmp_path / "screen")
    assert main(["confirm", str(screen), "--seeds", "6", "--json"]) == 0
    assert has_all_of(read(path), json.loads(capsys.readouterr().out))


def test_a_scaling_study_fits_today_s_record_and_keeps_its_folder():
    old = read("scaling-1/scaling.json")
    assert has_all_of(old, read_scaling(SAMPLES / "scaling-1/scaling.json").to_dict())
    study.require_room(SAMPLES / "scaling-1", Mock(study=old["provenance"]["study"]))


def test_a_ledger_opens_whole(tmp_path):
    old, log = read("gate-1/ledger.json"), bench.Gate(SAMPLES / "gate-1").log()
    assert has_all_of({key: old[key] for key in old if key != "checksum"}, log.ledger.to_dict())
    assert [each["decision"] for each in log.to_dict()["tries"]] == ["discard", "keep", "crash"]
    assert log.to_dict()["closing"]["verdict"] == "helps"
    log.save(tmp_path / "log.html")


@pytest.mark.slow
def test_a_stored_search_goes_on_with_its_incumbent_and_its_budget(tmp_path, monkeypatch):
    folder = shutil.copytree(SAMPLES / "gate-1", tmp_path / "ledger")
    kept = (
        folder / "objects" / read("gate-1/ledger.json")["tries"][1]["changes"]["train.sh"]["digest"]
    ).read_text()
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    Path("train.sh").write_text(kept.replace("loss=900", "loss=800"))
    answer = (gate := bench.Gate(folder)).try_edit()
    assert (answer.decision, answer.number, answer.change) == ("keep", 4, -100)
    assert gate.log().to_dict(4)["bar"] == pytest.approx(231)


def test_a_store_entry_opens(tmp_path):
    (path,) = shutil.copytree(SAMPLES / "store-1", tmp_path / "store").iterdir()
    content = DiskCache(path.parent).read(path.name)
    entry = decode(content)
    assert (entry.track, entry.done, entry.finished) == ("dynamics", 2, True)
    assert encode(entry) == content == path.read_bytes()[32:]


def test_the_board_takes_every_sample_and_keeps_its_keys():
    found = collect(SAMPLES)
    assert (len(found.runs), len(found.failures), found.unreadable) == (len(REPORTS) + 1, 1, ())
    old, new = read("board-1/board.json"), json.loads(as_json(board_of(SAMPLES / "suite-1")))
    assert set(old) <= set(new)
    for was, now in zip(old["cells"], new["cells"], strict=True):
        assert set(was) <= set(now)
        assert [now[key] for key in ("idea", "track", "n_seeds")] == [
            was[key] for key in ("idea", "track", "n_seeds")
        ]


@pytest.mark.parametrize(
    ("path", "key", "opened_by"),
    [
        ("report-2/bench_report.json", "bench_version", bench.load),
        ("failure-1/failure.json", "failure_version", read_failure),
        ("suite-1/suite_report.json", "suite_version", bench.load_suite),
        ("confirmation-1/confirmation-1/confirmation.json", "confirmation_version", read_confirmation),
    ],
)
def test_a_later_version_is_refused(path, key, opened_by, tmp_path):
    later = tmp_path / Path(path).name
    later.write_text(json.dumps(read(path) | {key: 99}))
    with pytest.raises(bench.InputError, match=r"(Upgrade|A later) pairedbench"):
        opened_by(later)
