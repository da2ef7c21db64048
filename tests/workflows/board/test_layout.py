import copy
import json
import os
import shutil

import pytest

from bench.report.reading import parse_report
from bench.workflows.board import records
from bench.workflows.board.layout import board_of
from bench.workflows.confirm.selection import decide
from tests.support import SHARED
from tests.workflows.suite.support import BASELINE, DOUBLED, HALVED, MIXED, content, failure, invalid, store

QUARTERED = [score / 4 for score in BASELINE]


def cells(folder, *keys):
    found = json.loads(records.as_json(board_of(folder)))["cells"]
    return [tuple(cell[key] for key in keys) for cell in found]


def changed(report, **values):
    """`a__b=1` sets report["a"]["b"]."""
    report = copy.deepcopy(report)
    for path, value in values.items():
        *steps, last = path.split("__")
        owner = report
        for step in steps:
            owner = owner[step]
        owner[last] = value
    return report


def test_ideas_are_ranked_within_a_track_and_corrected_for_every_cell(tmp_path):
    store(
        tmp_path,
        content(HALVED, idea="a"),
        content(QUARTERED, idea="b"),
        content(DOUBLED, idea="c"),
        content(DOUBLED, idea="a", track="acc", higher=True),
        failure("b", "acc"),
        invalid(idea="c", track="acc", higher=True),
    )
    assert cells(tmp_path, "column", "idea", "rank", "gain", "verdict", "p_holm") == [
        ("acc", "a", 1, 0.5, "helps", 6 * 2 / 256),
        ("acc", "b", None, None, "failed", None),
        ("acc", "c", None, None, "invalid", None),
        ("toy", "b", 1, 0.75, "helps", 6 * 2 / 256),
        ("toy", "a", 2, 0.5, "helps", 6 * 2 / 256),
        ("toy", "c", 3, -0.5, "harms", 6 * 2 / 256),
    ]
    store(tmp_path, failure("d"))  # a seventh cell takes p over 0.05
    assert cells(tmp_path, "verdict", "verdict_alone")[0] == ("inconclusive", "helps")


@pytest.mark.parametrize(
    ("change", "tables", "columns"),
    [
        ({"provenance__track_version": 0}, ["", ", other track versions"], ["toy", "toy"]),
        ({"provenance__track_source_hash": "!"}, ["", ", other track versions"], ["toy", "toy"]),
        ({"provenance__object_hashes__track": "!"}, ["", ", other track versions"], ["toy", "toy"]),
        ({"provenance__config__protocol__epochs": 40}, ["", " (protocol.epochs=40)"], ["toy", "toy"]),
        ({"provenance__config__track__length": 64}, [""], ["toy", "toy (track.length=64)"]),
        ({"provenance__config__model__width": 2}, [""], ["toy", "toy (model.width=2)"]),
        ({"baseline__name": "gru"}, [""], ["toy (model=linear)", "toy (model=gru)"]),
        ({"data": {"hash": "f00"}}, [""], ["toy", "toy (data=f00)"]),
        ({"protocol__n_test": 9}, [""], ["toy (protocol.n_test=128)", "toy (protocol.n_test=9)"]),
    ],
)
def test_runs_under_other_conditions_are_never_ranked_together(tmp_path, change, tables, columns):
    store(tmp_path, content(HALVED, idea="a"), changed(content(QUARTERED, idea="b"), **change))
    assert [table.title for table in board_of(tmp_path).tables] == [f"Protocol short{end}" for end in tables]
    assert sorted(cells(tmp_path, "column", "rank")) == sorted((column, 1) for column in columns)


def test_a_copy_counts_once_and_another_try_counts_again(tmp_path):
    lucky, longer = content(HALVED), content(MIXED * 2, BASELINE * 2)
    store(tmp_path, lucky, lucky, longer)
    assert board_of(tmp_path).copies == 1
    assert cells(tmp_path, "idea", "n_seeds", "p_holm") == [("mine, run 2", 8, 2 * 2 / 256), ("mine", 16, 1)]


def test_variants_of_one_name_get_rows_that_say_how_they_differ(tmp_path):
    plain = changed(content(HALVED), provenance__idea_source_hash="aaaaaaaa")
    store(
        tmp_path,
        plain,
        changed(plain, provenance__idea_source_hash="bbbbbbbb"),
        changed(plain, provenance__config__idea={"name": "mine", "step": 0.2}),
        changed(plain, provenance__config__idea={"name": "ideas/other.py"}),
    )
    rows = {"mine (code=aaaaaaaa)", "mine (code=bbbbbbbb)", "mine (step=0.2)", "mine (file=other.py)"}
    assert set(board_of(tmp_path).tables[0].ideas) == rows


def test_an_idea_that_was_edited_between_two_tracks_does_not_fill_one_row(tmp_path):
    first = changed(content(HALVED), provenance__file_hashes={"idea": "aaaa"})
    # An idea that only changes the training has another source hash with each baseline.
    second = changed(first, track="other", baseline__name="gru", provenance__idea_source_hash="cccc")
    assert board_of(store(tmp_path, first, second)).tables[0].ideas == ("mine",)
    store(tmp_path, changed(second, track="third", provenance__file_hashes={"idea": "bbbb"}))
    assert board_of(tmp_path).tables[0].ideas == ("mine (edit=aaaa)", "mine (edit=bbbb)")


def test_one_run_with_many_seeds_does_not_hide_that_the_others_have_too_few(tmp_path):
    store(tmp_path, content(HALVED * 2, BASELINE * 2), *(content(HALVED, idea=name) for name in "abcdefg"))
    (warning,) = json.loads(records.as_json(board_of(tmp_path)))["warnings"]
    assert "from 9 seeds on; 7 of these runs had fewer" in warning["message"]  # 8 × 2 / 2⁹ is below 0.05


def test_a_failure_stands_in_its_idea_s_row_and_its_protocol_s_table(tmp_path):
    ran = changed(content(HALVED, idea="Gated"), provenance__config__idea={"name": "ideas/g1.py"})
    crashed = failure("g1", "long")
    crashed.config["idea"] = {"name": "ideas/g1.py"}
    store(tmp_path, ran, crashed, failure("broken", protocol={"name": "quick"}))
    assert cells(tmp_path, "table", "column", "idea", "failure") == [
        ("Protocol short", "long", "Gated", "timeout: It ran for over 60 s."),
        ("Protocol short", "toy", "Gated", ""),
        ("Protocol quick", "toy", "broken", "timeout: It ran for over 60 s."),
    ]


def test_a_confirmation_does_not_answer_for_the_screen(tmp_path):
    store(tmp_path, *(content(HALVED, idea=f"idea{number}") for number in range(10)))
    again = store(tmp_path / "confirmation-1", content(HALVED, idea="idea0", seeds=range(100, 108)))
    (again / "confirmation.json").write_text("{}")
    assert cells(tmp_path, "table", "p_holm")[:2] == [
        ("Confirmation, protocol short", 2 / 256),
        ("Protocol short", 10 * 2 / 256),
    ]


def test_a_candidate_that_lost_loosens_no_other_s_threshold(tmp_path):
    reports = [content([BASELINE[0] + 0.5, *HALVED[1:]], idea="ahead"), content(DOUBLED, idea="behind")]
    (store(tmp_path, *reports) / "confirmation.json").write_text("{}")
    on_the_board = [p_holm for _, p_holm in cells(tmp_path, "idea", "p_holm")]
    assert (
        on_the_board
        == [decision.p_holm for decision in decide(list(map(parse_report, reports)))]
        == [2 * 4 / 256, 1]
    )


def test_the_earlier_bench_s_reports_get_an_exact_p_and_no_rank(tmp_path):
    stated = {"p_value": 0.0081, "verdict": "idea better (significant)"}
    arms = {"baseline": {"full": {"per_seed": BASELINE}}, "idea": {"per_seed": HALVED}}
    report = {"bench_version": 1, "track": "toy", "metric_direction": "lower is better", **arms}
    text = "The answer:\n" + json.dumps({"bench_report": report | {"comparison": stated}})
    store(tmp_path, content(HALVED))
    (tmp_path / "old.txt").write_text(text)
    assert cells(tmp_path, "table", "idea", "rank", "p_value")[1] == (
        "Version 1 reports",
        "old",
        None,
        2 / 256,
    )


@pytest.mark.skipif(not (SHARED / "reports").is_dir(), reason="the version 1 reports are not here")
def test_the_five_original_reports():
    assert sorted(cells(SHARED / "reports", "idea", "verdict", "p_value")) == [
        ("edge_feedback", "helps", 2 / 256),
        ("mealy", "helps", 4 / 256),
        ("port_hamiltonian", "harms", 2 / 256),
        ("spherical_rope", "harms", 2 / 256),
        ("symplectic", "harms", 2 / 256),
    ]


def test_damaged_files_are_named_and_foreign_ones_passed_over(tmp_path):
    good = content(HALVED)
    store(tmp_path, good, changed(good, metric_direction="sideways"), changed(good, bench_version=3), good)
    cut = tmp_path / "run-003" / "bench_report.json"
    cut.write_bytes(cut.read_bytes()[:500])
    (tmp_path / "failure.json").write_text("[]")
    for name, junk in {
        "a.json": b"[1,",
        "b.txt": b"\x00\xff",
        "c.md": b"# bench_version",
        "d.pkl": b"\x80",
    }.items():
        (tmp_path / name).write_bytes(junk)
    (tmp_path / "loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe.json")
    shutil.copytree(tmp_path / "run-000", tmp_path / ".trash")
    board = board_of(tmp_path)
    assert ([cell.idea for cell in board.cells], board.copies) == (["mine"], 0)
    assert {board.relative(each.path) for each in board.unreadable} == {
        "failure.json",
        *(f"run-00{number}/bench_report.json" for number in (1, 2, 3)),
    }
