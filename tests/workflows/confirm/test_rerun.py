import copy
import hashlib
import json
from pathlib import Path

import pytest

import bench
from bench.cli.main import main
from bench.experiment.backends.jax.request import make_plan
from bench.experiment.fingerprint.identity import config_of, experiment_id
from bench.experiment.fingerprint.source_hashes import source_hash
from bench.experiment.tuning import per_seed
from bench.report.reading import parse_report
from bench.workflows.rerun import request
from bench.workflows.rerun.agreement import agreement
from bench.workflows.rerun.rebuild import plan_again
from tests.support import ROOT, a_win
from tests.workflows.confirm.support import TOY_FILES, edited, files_run, read

pytestmark = pytest.mark.usefixtures("folder")

RUN = "screen/good/toy"
REPORT = f"{RUN}/bench_report.json"
FILES = ["idea=ideas/good.py", *TOY_FILES]


@pytest.mark.slow
def test_a_rerun_computes_everything_and_matches(capsys):
    Path("ideas/good.py").rename("moved.py")
    assert main(["rerun", RUN, "idea=moved.py", *TOY_FILES, "--json", "--out", "again"]) == 0
    said, again = json.loads(capsys.readouterr().out), read("again/bench_report.json")
    assert (said["match"], said["results"], said["conditions"]) == ("exact", [], [])
    assert again["idea"]["per_seed"] == read(REPORT)["idea"]["per_seed"]
    # Two arms, each with 6 trials on 2 seeds and 2 finalists on 8, for 12 epochs of 8 steps.
    assert (again["timing"]["steps"], again["timing"]["reused_steps"]) == (2 * (12 + 16) * 96, 0)


@pytest.mark.slow
def test_another_release_s_search_is_repeated_trial_by_trial_and_so_is_the_repeat(monkeypatch):
    with monkeypatch.context() as patch:  # a search that today's would not propose
        patch.setattr(per_seed, "FIRST_RATES", 3)
        bench.run("ideas/good.py", "toy.py", baseline="toy.py", seeds=2).save("old")
    assert main(["rerun", "old", *FILES]) == 1
    with edited("old/bench_report.json") as content:
        content["provenance"]["versions"]["pairedbench"] = "0.2.0"
    assert main(["rerun", "old", *FILES, "--out", "again"]) == 0
    assert main(["rerun", "again", *FILES]) == 0


@pytest.mark.slow
def test_an_edited_idea_does_not_match_and_the_edit_is_named(capsys):
    path = Path("ideas/good.py")
    path.write_text(path.read_text().replace("fixed={}", "fixed={'squash': False}"))
    assert main(["rerun", RUN, *FILES]) == 1
    said = capsys.readouterr().out
    assert all(words in said for words in ("does not match", "the idea's source", "practical verdict"))


@pytest.mark.parametrize(
    ("factor", "tolerance", "match"),
    [(1, 0, "exact"), (1.0005, 1e-3, "rounding"), (1.002, 1e-3, "different"), (1.0005, 0, "different")],
)
def test_one_seed_of_any_arm_decides(factor, tolerance, match):
    saved, fresh = a_win().to_dict(), a_win().to_dict()
    fresh["ablation"]["per_seed"][5] *= factor
    found = agreement(parse_report(saved), parse_report(fresh), tolerance=tolerance)
    assert found.match == match
    assert found.gaps == {"baseline": 0, "idea": 0, "ablation": pytest.approx(1 - 1 / factor)}


@pytest.mark.parametrize(
    "change",
    [
        lambda content: content["idea"]["per_seed"].pop(),
        lambda content: content["idea"]["best_cfg"].update(lr=9),
        lambda content: content.update(ablation=None),
        lambda content: content.update(system_verdict="failed"),
    ],
)
def test_equal_scores_are_not_enough(change):
    saved = a_win().to_dict()
    change(saved)
    assert agreement(parse_report(saved), parse_report(a_win().to_dict())).match == "different"


@pytest.mark.parametrize(("release", "match"), [("0.2.0", "exact"), (None, "different")])
def test_an_older_win_that_the_test_examples_undo_matches_by_its_scores(release, match):
    saved, fresh = a_win().to_dict(), a_win().to_dict()
    if release:
        saved["provenance"]["versions"]["pairedbench"] = release
    fresh["comparison"].update(verdict="no significant difference", examples={"p_seeds": 0.0078})
    fresh.update(practical_verdict="inconclusive", ablation=None)
    found = agreement(parse_report(saved), parse_report(fresh))
    assert found.match == match
    assert "practical verdict" in [change.what for change in (*found.results, *found.conditions)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("idea", "track", "options"),
    [
        ({"name": "symplectic", "step": 0.2}, "dynamics", {"seeds": "auto", "margin": 0.05, "ablate": False}),
        ("mealy", {"name": "parity", "length": 12}, {"protocol": "quick", "sweep": "quasi_random"}),
        ("mealy", "sequence", {"protocol": "v1", "seeds": [3, 5], "matmul": "high"}),
        ("mealy", "sequence", {"protocol": "v1", "sweep": {"lr": [0.1, 0.2]}}),
        ("lstm", "dynamics", {"protocol": {"name": "mine", "clip": None}, "baseline": {"width": 8}}),
    ],
)
def test_built_ins_need_no_naming_and_give_the_same_experiment(idea, track, options):
    plan = make_plan(idea, track, **options)
    record = parse_report(
        {
            "bench_version": 2,
            "baseline": {},
            "idea": {},
            "comparison": {},
            "provenance": {"config": config_of(plan), "ablate_on_win": plan.backend.ablate is None},
        }
    )
    assert list(request.needs(record)) == []
    assert experiment_id(plan_again(record, request.config_with(record, {}))) == experiment_id(plan)


def test_a_module_s_hash_is_its_file_s_on_any_python():
    expected = hashlib.sha256((ROOT / "models/mlp.py").read_text(encoding="utf-8").encode()).hexdigest()
    assert source_hash(make_plan("mlp", "dynamics").idea) == expected[:16]


@pytest.mark.parametrize("part", ["idea", "model", "track"])
@pytest.mark.parametrize("name", ["ideas/good.py", "ideas.good", "../models/mealy", "good"])
def test_a_report_never_runs_a_file_by_itself(part, name, capsys):
    with edited(REPORT) as content:
        built_in = {"idea": {"name": "mealy"}, "model": {"name": "mlp"}, "track": {"name": "dynamics"}}
        content["provenance"]["config"] |= built_in | {part: {"name": name}}
    assert main(["rerun", RUN]) == 2
    assert f"{part}={name}" in capsys.readouterr().err
    assert files_run() == []


def test_naming_one_file_unlocks_no_other(capsys):
    with edited(REPORT) as content:
        content["provenance"]["config"]["model"]["name"] = "ideas/fair.py"
    assert main(["rerun", RUN, "idea=ideas/good.py", "track=toy.py"]) == 2
    assert "model=ideas/fair.py" in capsys.readouterr().err
    assert files_run() == []


def test_data_is_read_only_from_where_the_user_says():
    content = copy.deepcopy(read(REPORT))
    track = {"name": "series", "path": "C:\\old\\a.csv", "test_path": None, "target": "y"}
    content["provenance"]["config"] |= {"idea": {"name": "mealy"}, "model": {"name": "mlp"}, "track": track}
    Path("b.csv").touch()
    record = parse_report(content)
    found = request.files_for(request.needs(record), request.named_files(["track.path=b.csv"]))
    assert request.config_with(record, found)["track"] == track | {"path": "b.csv"}


def test_an_object_is_not_taken_for_the_built_in_of_its_name(capsys):
    with edited(REPORT) as content:
        content["provenance"]["python_objects"] = ["idea"]
        content["provenance"]["config"]["idea"]["name"] = "mealy"
    assert main(["rerun", RUN, *TOY_FILES]) == 2
    assert "it was a Python object" in capsys.readouterr().err


def test_a_hostile_name_stays_text_in_the_advice(capsys):
    with edited(REPORT) as content:
        content["provenance"]["config"]["idea"]["name"] = "$(date)\x1b[2J\n.py"
    assert main(["rerun", RUN, *TOY_FILES]) == 2
    assert r"'idea=$(date)\x1b[2J\n.py'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["idea=ideas", *TOY_FILES], "not several or a folder"),
        (["idea=ideas/gone.py", *TOY_FILES], "Cannot read idea=ideas/gone.py"),
        ([*FILES, "seeds=4"], "The settings come from the report"),
        ([*FILES, "track.path=toy.py"], "Leave track.path= out"),
        ([*FILES, "--out", RUN], "not empty"),
        ([*FILES, "--tolerance", "nan"], "--tolerance must be"),
    ],
)
def test_bad_arguments_are_refused_before_anything_runs(words, said, capsys):
    assert main(["rerun", RUN, *words]) == 2
    assert said in capsys.readouterr().err
    assert files_run() == []


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda content: content.update(bench_version=1), "version 1 report does not record"),
        (lambda content: content.update(provenance=None), "is damaged"),
        (lambda content: content["provenance"]["config"].update(out="elsewhere"), "'out', which is unknown"),
        (lambda content: content["provenance"]["config"]["protocol"].update(trials="x"), "protocol.trials"),
    ],
)
def test_a_report_that_cannot_be_repeated_says_why(change, said, capsys):
    with edited(REPORT) as content:
        change(content)
    assert main(["rerun", RUN, *FILES]) == 2
    assert said in capsys.readouterr().err
