import json
import os

import pytest
from markdown_it import MarkdownIt

import bench
from bench.core.verdict import BETTER, INVALID, NO_DIFFERENCE, WORSE, Verdict, judge
from bench.report import files
from bench.report.description import describe
from bench.report.document import terminal
from bench.report.report import record_of
from tests.support import ROOT, SHARED, a_win

NAMES = ["README.md", "bench_report.json", "bench_run.log", "report.html", "trained.npz", "verdict.json"]


def edited(**changes):
    """The shared report with some keys replaced; `idea__name` is `idea.name`."""
    content = a_win().to_dict()
    for path, value in changes.items():
        *parents, key = path.split("__")
        (content[parents[0]] if parents else content)[key] = value
    return bench.Report(content)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("comparison", "doubted", "equivalent", "practical", "confirmed", "unconfirmed"),
    [
        (BETTER, False, False, "helps", "worked", "partial"),
        (BETTER, True, False, "helps", "partial", "partial"),
        (NO_DIFFERENCE, False, False, "inconclusive", "partial", "failed"),
        (NO_DIFFERENCE, False, True, "neutral", "partial", "failed"),
        (WORSE, False, False, "harms", "partial", "failed"),
        (INVALID, False, False, "invalid", "failed", "failed"),
    ],
)
def test_the_verdict_table(comparison, doubted, equivalent, practical, confirmed, unconfirmed):
    for mechanism, system in ((True, confirmed), (False, unconfirmed)):
        verdict = judge(comparison, mechanism_confirmed=mechanism, doubted=doubted, equivalent=equivalent)
        assert verdict == Verdict(practical, system)


def test_a_saved_report_loads_whole_and_saves_the_same_files(tmp_path):
    loaded = bench.load(a_win().save(tmp_path / "first"))
    assert loaded.to_dict() == a_win().to_dict()
    assert contents(loaded.save(tmp_path / "second")) == contents(tmp_path / "first")
    assert set(NAMES) <= set(contents(tmp_path / "first"))


def test_keys_of_a_later_release_survive_at_any_depth(tmp_path):
    later = edited(energy={"joules": [1, 2]}, idea__replace="x", comparison__bayes=3, provenance__lead=None)
    assert (
        bench.load(bench.load(later.save(tmp_path / "a")).save(tmp_path / "b")).to_dict() == later.to_dict()
    )


def test_the_envelope_is_computed_from_the_report(tmp_path):
    def envelope(report, name):
        return json.loads((report.save(tmp_path / name) / "verdict.json").read_text())

    won = envelope(a_win(), "won")
    assert (won["worked"], won["mechanism_ok"], won["system_judged"]) == (True, 1, True)
    assert won["confidence"] == 10 - 1  # for the warning that the linear baseline has not learnt the task
    assert envelope(edited(warnings=[]), "clean")["confidence"] == 10
    assert won["bench_report"] == a_win().to_dict()
    assert sorted(won["files"]) == sorted(contents(tmp_path / "won"))
    doubt = [{"code": "grid_edge", "message": "The rate is at the edge."}]
    doubted = envelope(edited(warnings=doubt, doubts=doubt), "doubted")
    assert (doubted["worked"], doubted["confidence"], doubted["system_verdict"]) == (False, 8, "partial")
    assert "The rate is at the edge." in doubted["verdict"]


def test_the_summary_says_who_won_by_how_much_and_how_surely():
    summary, content = " ".join(str(a_win()).split()), a_win().to_dict()
    assert summary.startswith(
        f"HELPS curved beats linear, with {1 + content['comparison']['relative_change']:.3g}"
    )
    assert f"{1 + content['comparison']['relative_change']:.3g} times" in summary
    assert "better on 8 of 8 seeds, exact p = 0.0078" in summary
    assert "Mechanism Explains the win. The claim: It saturates." in summary


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"provenance__experiment": "other"}, "different experiment"),
        ({"idea__per_seed": [1.0] * 8}, "other results"),
    ],
)
def test_a_report_is_replaced_only_by_itself(tmp_path, other, message):
    before = contents(a_win().save(tmp_path))
    a_win().save(tmp_path)
    with pytest.raises(bench.InputError, match=message):
        edited(**other).save(tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", NAMES)
def test_someone_else_s_file_is_left_alone(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(bench.InputError, match="Choose another"):
        a_win().save(tmp_path)
    assert contents(tmp_path) == {name: b"mine"}


def test_a_full_disk_leaves_the_earlier_files_whole(tmp_path, monkeypatch):
    before = contents(a_win().save(tmp_path))

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(bench.InputError, match="No space left"):
        edited(track_caveat="changed").save(tmp_path)
    assert contents(tmp_path) == before


def test_two_runs_of_one_second_get_two_folders(tmp_path):
    assert [files.new_folder(tmp_path / "run").name for _ in range(3)] == ["run", "run-2", "run-3"]


@pytest.mark.parametrize(
    "name", ["[bold]x[/bold]", "<script>alert(1)</script>", "a|b *c* _d_ `e` [f](g) :smile:"]
)
def test_a_name_stays_text(tmp_path, name):
    report = edited(idea__name=name)
    assert name in str(report)
    tokens = (
        MarkdownIt().enable("table").parse((report.save(tmp_path) / "README.md").read_text(encoding="utf-8"))
    )
    spans = [[(child.type, child.content) for child in token.children] for token in tokens if token.children]
    assert spans[0] == [("text", f"{name} against linear on toy")]
    assert [("text", name)] in spans


def test_a_name_cannot_move_the_cursor():
    assert "\x1b" not in str(edited(idea__name="\x1b[2J"))


def test_a_bare_version_1_report_opens_shows_and_saves(tmp_path):
    written = {
        "bench_version": 1,
        "track": "dynamics",
        "model": "rnn_small",
        "baseline": {"mean": 2.0, "best_config": {"lr": 0.01}},
        "idea": {"mean": 1.0},
        "comparison": {"delta_mean": -1.0, "p_value": 0.0081, "verdict": BETTER},
        "mechanism_signature": {"confirmed": True},
    }
    (tmp_path / "old.json").write_text(json.dumps(written))
    report = bench.load(tmp_path / "old.json")
    assert "the idea beats rnn_small" in str(report)
    assert bench.load(report.save(tmp_path / "copy")).to_dict() == report.to_dict()


@pytest.mark.skipif(not SHARED.is_dir(), reason="the version 1 reports are not here")
@pytest.mark.parametrize(
    "name", ["edge_feedback", "mealy", "port_hamiltonian", "spherical_rope", "symplectic"]
)
def test_the_earlier_bench_s_reports_load_with_their_verdicts(tmp_path, name):
    text = (SHARED / "reports" / f"{name}.txt").read_text(encoding="utf-8")
    envelope = json.loads(text[text.index("{") :])
    report = bench.load(SHARED / "reports" / f"{name}.txt")
    assert (report.system_verdict, report.practical_verdict) == (
        envelope["system_verdict"],
        envelope["practical_verdict"],
    )
    assert json.loads((report.save(tmp_path) / "verdict.json").read_text()) == envelope


def test_a_piped_summary_has_no_padding_and_tells_of_the_data(capsys):
    terminal.show(describe(record_of(edited(data={"summary": ["Read 5 rows.", "Left out 1."]}))))
    lines = capsys.readouterr().out.splitlines()
    assert lines == [line.rstrip() for line in lines]
    assert "Data Read 5 rows. Left out 1." in [" ".join(line.split()) for line in lines]


def test_the_docs_name_every_key_and_every_file(tmp_path):
    envelope = json.loads((a_win().save(tmp_path) / "verdict.json").read_text())
    content = envelope["bench_report"]
    mechanism, arm = content["mechanism_signature"], content["ablation"]
    parts = [content[key] for key in ("comparison", "protocol", "timing", "provenance")]
    parts += [envelope, envelope["metrics"], envelope["files"], content, mechanism, mechanism["checks"][0]]
    parts += [arm, arm["grid"], arm["sweep"][0]]
    docs = (ROOT / "docs" / "reports.md").read_text(encoding="utf-8")
    assert [key for part in parts for key in part if f"`{key}`" not in docs] == []
