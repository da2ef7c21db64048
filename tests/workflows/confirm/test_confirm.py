import json
import shutil
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import pytest

import bench
from bench.cli.main import main
from bench.workflows.board.layout import board_of
from bench.workflows.confirm.screen import read_screen
from bench.workflows.rerun import rebuild
from tests.formats.support import SCHEMA, closed, faults
from tests.support import CURVED, codes, run
from tests.workflows.confirm.support import TOY_FILES, edited, files_run, read

pytestmark = pytest.mark.usefixtures("folder")

FILES = ["idea=ideas", *TOY_FILES]


@pytest.fixture
def confirm(capsys):
    def confirm(*words, status=0, files=FILES, screen="screen"):
        capsys.readouterr()
        assert main(["confirm", screen, *files, "--json", *words]) == status
        return json.loads(capsys.readouterr().out)

    return confirm


def outcomes(record):
    return {candidate["idea"]: candidate["outcome"] for candidate in record["candidates"]}


def confirmations_on_the_board():
    cells = board_of("screen").cells
    return {cell.idea: (cell.verdict.practical, cell.verdict.p_holm) for cell in cells if cell.entry.confirms}


@pytest.mark.slow
def test_the_leaders_run_with_frozen_settings_on_fresh_seeds(confirm, capsys):
    record = confirm("--seeds", "10", "--no-retune")
    assert outcomes(record) == {"good": "confirmed", "fair": "confirmed"}
    assert files_run() == ["fair", "good"]
    # Each wins on all 10 seeds, so p = 2 / 2¹⁰, and Holm's method doubles it.
    assert [(c["p_value"], c["p_holm"]) for c in record["candidates"]] == [(2 / 1024, 4 / 1024)] * 2
    for name in ("good", "fair"):
        old, new = (read(f"{at}/{name}/toy/bench_report.json") for at in ("screen", record["out"]))
        assert new["protocol"]["seeds"] == record["seeds"]
        assert not set(record["seeds"]) & {*old["protocol"]["seeds"], *old["protocol"]["tuning_seeds"]}
        for arm in ("baseline", "idea"):
            assert all(new[arm][key] == old[arm][key] for key in ("best_cfg", "sweep", "run_off"))
        # Two arms on 10 seeds for 96 steps, and nothing for tuning.
        assert new["timing"]["steps"] + new["timing"]["reused_steps"] == 2 * 10 * 96
        assert faults(new, closed(SCHEMA)) == []
    place = f"{record['out']}/good/toy"
    assert "inconsistent" not in codes(bench.audit(place).to_dict())
    assert main(["rerun", place, "idea=ideas/good.py", *TOY_FILES]) == 0
    assert "match exactly" in capsys.readouterr().out


@pytest.mark.slow
def test_asking_again_draws_no_new_seeds_but_another_shortlist_does(confirm, monkeypatch):
    first = confirm("--top", "1", "--seeds", "8")
    with monkeypatch.context() as patch:
        patch.setattr(rebuild, "execute", lambda *_, **__: pytest.fail("It ran again."))
        assert confirm("--top", "1", "--seeds", "8", files=[]) == first
    second = confirm("--top", "1", "--seeds", "9")
    assert second["out"] != first["out"]
    assert not set(second["seeds"]) & set(first["seeds"])
    assert (codes(first), codes(second)) == (set(), {"tried_before"})

    # Seen from the folder above, with one record damaged.
    Path(second["out"], "confirmation.json").write_text("{")
    monkeypatch.setattr(rebuild, "execute", Mock(side_effect=MemoryError))
    third = confirm("--top", "1", "--seeds", "8", screen=".", status=1)
    assert not set(third["seeds"]) & {*first["seeds"], *second["seeds"]}
    assert [warning["code"] for warning in third["warnings"]] == ["tried_before"] * 2


@pytest.mark.slow
def test_an_edited_idea_fails_and_an_interrupted_one_goes_on_with_its_seeds(confirm, monkeypatch, capsys):
    path = Path("ideas/good.py")
    original = path.read_text()
    path.write_text(original.replace("fixed={}", "fixed={'width': 64}"))
    first = confirm("--seeds", "8", status=1)
    by_name = {candidate["idea"]: candidate for candidate in first["candidates"]}
    assert outcomes(first) == {"good": "failed", "fair": "confirmed"}
    assert "Changed since the screen: the idea's source" in by_name["good"]["error"]
    assert by_name["fair"]["p_holm"] == 2 * by_name["fair"]["p_value"]  # the failed one still counts
    on_the_board = {"good": ("failed", None), "fair": ("helps", by_name["fair"]["p_holm"])}
    assert confirmations_on_the_board() == on_the_board
    assert not read_screen(Path("screen")).left_out  # the failure is no run of the screen

    path.write_text(original)
    words, record = ["confirm", "screen", *FILES, "--seeds", "8"], Path(first["out"], "confirmation.json")
    with monkeypatch.context() as patch:
        patch.setattr(rebuild, "execute", Mock(side_effect=KeyboardInterrupt))
        assert main(words) == 130
    assert outcomes(read(record)) == {"good": "pending", "fair": "confirmed"}

    Path("ran-fair").unlink()
    assert main(words) == 0
    assert (
        "Confirmed: 2 of 2 candidates from 3 runs, on 8 fresh seeds, each tuned afresh, on the CPU."
        in capsys.readouterr().out
    )
    assert (read(record)["seeds"], files_run()) == (first["seeds"], ["good"])
    assert [verdict for verdict, _ in confirmations_on_the_board().values()] == ["helps"] * 2


@pytest.mark.slow
def test_a_screen_of_objects_is_confirmed_from_files_with_all_its_arms_frozen(confirm):
    wide = replace(CURVED, fixed={"width": 16})
    protocol = {"name": "short", "trials": 1, "tuning_seeds": 1, "finalists": 1}
    run(wide, ablate=True, protocol=protocol).save("objects")
    Path("wide.py").write_text(
        "import dataclasses\nfrom tests.support import CURVED\n"
        "idea = dataclasses.replace(CURVED, fixed={'width': 16})"
    )
    Path("other.py").write_text(Path("wide.py").read_text().replace("fixed=", "name='other', fixed="))
    wrong = confirm(
        "--seeds", "8", "--no-retune", screen="objects", files=["idea=other.py", *TOY_FILES], status=1
    )
    assert "the idea's name" in wrong["candidates"][0]["error"]
    record = confirm("--seeds", "8", "--no-retune", screen="objects", files=["idea=wide.py", *TOY_FILES])
    content = read(f"{record['out']}/bench_report.json")
    assert content["timing"]["steps"] + content["timing"]["reused_steps"] == 5 * 8 * 96  # three are controls
    assert codes(record) == set()  # the programs show that the files hold the same code
    # With one trial the baseline's rate is at an edge, and new seeds do not fix that.
    assert outcomes(record) == {"curved": "doubted"}
    assert "grid_edge" in codes(record["candidates"][0], "doubts")


def test_nothing_runs_or_is_written_until_every_file_is_named(capsys):
    assert main(["confirm", "screen", "idea=ideas/good.py", *TOY_FILES]) == 2
    assert "idea=ideas/fair.py" in capsys.readouterr().err
    assert files_run() == []
    assert not Path("screen/confirmation-1").exists()


@pytest.mark.parametrize("name", ["../outside.py", "ideas/../outside.py", "ideas/deeper/outside.py"])
def test_a_report_cannot_reach_outside_the_named_folder(name):
    Path("ideas/deeper").mkdir()
    for place in ("outside.py", "ideas/deeper/outside.py"):
        shutil.copy("ideas/good.py", place)
    with edited("screen/good/toy/bench_report.json") as content:
        content["provenance"]["config"]["idea"]["name"] = name
    assert main(["confirm", "screen", *FILES]) == 2
    assert files_run() == []


def test_without_a_leader_there_is_nothing_to_confirm(confirm):
    for name in ("good", "fair"):
        with edited(f"screen/{name}/toy/bench_report.json") as content:
            content["protocol"]["select_on"] = "test"
    record = confirm(files=[])
    assert (record["out"], record["screened"], record["candidates"]) == (None, 1, [])
    assert "2 tuned on test data" in record["warnings"][0]["message"]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["ideas"], "holds no run to confirm"),
        (["nowhere"], "is not a folder"),
        (["screen", "--top", "0"], "--top must be"),
        (["screen", "--seeds", "6"], "at least 7"),  # 2 / 2⁶ is above 0.05 / 2
    ],
)
def test_bad_input_says_why(words, said, capsys):
    assert main(["confirm", *words, *FILES]) == 2
    assert said in capsys.readouterr().err


@pytest.mark.slow
def test_by_default_each_new_seed_chooses_its_own_setting(confirm):
    record = confirm("--top", "1")
    (candidate,) = record["candidates"]
    new = read(f"{record['out']}/{candidate['idea']}/toy/bench_report.json")
    assert (record["retuned"], candidate["outcome"]) == (True, "confirmed")
    for arm in ("baseline", "idea"):
        assert {seed for trial in new[arm]["sweep"] for seed in trial["seeds"]} == set(record["seeds"])
        assert len(new[arm]["per_seed_cfg"]) == len(record["seeds"])
    assert [cell.verdict.practical for cell in board_of("screen").cells if cell.entry.confirms] == ["helps"]
    assert confirm("--top", "1", "--retune")["out"] == record["out"]
