"""Commands that are given one `out` at the same moment all keep their results."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import bench
from bench.cli.batch import running
from bench.cli.batch.summaries import Outcome
from bench.cli.main import main
from bench.cli.output import save_somewhere
from bench.report import files
from bench.report.report import record_of, save_alone
from bench.workflows.scale import study
from bench.workflows.scale.record import Cost
from bench.workflows.suite.judging import judge_suite
from tests.support import ROOT

SAMPLE = ROOT / "tests/formats/samples/report-2"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def experiment(name):
    content = bench.load(SAMPLE).to_dict()
    content["provenance"]["experiment"] = name
    content["provenance"]["config"]["idea"]["name"] = name
    return bench.Report(content)


@pytest.fixture
def together(monkeypatch):
    """Calls a function for each value, and holds each back between its check and its write for the other."""
    write_files, meeting = files.write_files, threading.Barrier(2, timeout=0.5)

    def after_the_other(folder, contents):
        try:
            meeting.wait()
        except threading.BrokenBarrierError:
            meeting.abort()
        write_files(folder, contents)

    def run(function, *values):
        with monkeypatch.context() as patch, ThreadPoolExecutor(2) as pool:
            patch.setattr(files, "write_files", after_the_other)
            return list(pool.map(function, values))

    return run


def assert_apart(folders):
    assert sorted(each.parts[0] for each in folders) == ["out", "runs"]
    assert not list(Path().rglob(".*"))


@pytest.mark.parametrize(
    ("names", "save"), [("ab", bench.Report.save), ("aa", save_alone)], ids=["run", "rerun"]
)
def test_two_runs(together, names, save):
    saved = together(lambda report: save_somewhere(report, Path("out"), save), *map(experiment, names))
    assert_apart([folder for folder, _ in saved])
    for name, (folder, obstacle) in zip(names, saved, strict=True):
        assert bench.load(folder).to_dict()["provenance"]["experiment"] == name
        assert (obstacle is None) == (folder == Path("out"))


def test_two_suites(together):
    def save(name):
        tracks = {name: Outcome(None, Path("out", name), reports[name])}
        return running._saved(judge_suite(name, {name: record_of(reports[name])}), tracks, Path("out"))

    reports = {name: bench.load(experiment(name).save(Path("out", name))) for name in "ab"}
    saved = together(save, *"ab")
    assert_apart([each.folder for each in saved])
    for name, each in zip("ab", saved, strict=True):
        assert list(bench.load_suite(each.folder).reports) == [name]
        assert each.is_displaced == (each.folder != Path("out"))


@pytest.mark.slow
def test_a_study_whose_folder_is_taken_after_its_check(monkeypatch):
    command = ["scale", "+idea=mlp", "model=mlp", "--over=n_train", "--cost-only", "out=out", "--values"]
    reserve = study.reserve

    def overtaken(folder, request):
        monkeypatch.setattr(study, "reserve", reserve)
        assert main([*command, "32"]) == 0
        return reserve(folder, request)

    cost = Cost(params=1, flops=1, step_s=1.0, step_cpu_s=1.0, memory_bytes=1, data_bytes=1)
    monkeypatch.setattr(study, "cost_of", lambda *_: cost)
    monkeypatch.setattr(study, "reserve", overtaken)
    assert main([*command, "64"]) == 1
    found = sorted(Path().rglob("scaling.json"))
    assert_apart(found)
    assert [json.loads(path.read_text())["points"][0]["value"] for path in found] == [32, 64]


def test_the_lock_of_a_killed_process_gives_way(folder, monkeypatch):
    (folder / files.LOCK).touch()
    files.require_empty(folder)
    monkeypatch.setattr(files, "PATIENCE_SECONDS", 0.05)
    experiment("a").save(folder)
    assert not list(folder.glob(".*"))
