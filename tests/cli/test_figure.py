"""`python -m bench figure`, on the results that a release saved."""

import csv
import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest

import bench
from bench.cli.main import main
from tests.support import ROOT

SAMPLES = ROOT / "tests/formats/samples"
RUN = SAMPLES / "report-2"


@pytest.fixture
def figure(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def printed(*arguments, status=0):
        assert main(["figure", *map(str, arguments)]) == status
        captured = capsys.readouterr()
        return captured.err if status else captured.out

    return printed


def test_one_figure_in_every_format(figure, tmp_path):
    figure(RUN, "seeds")
    figure(RUN, "--out", "a.svg", "seeds", "--out=new/a.PNG", "--out=a.csv")
    assert (tmp_path / "seeds.pdf").read_bytes().startswith(b"%PDF")
    assert ElementTree.parse("a.svg").getroot().get("width") == "234pt"  # 3.25 inches
    assert int.from_bytes((tmp_path / "new/a.PNG").read_bytes()[16:20]) == 975  # at 300 dpi
    idea = json.loads((RUN / "bench_report.json").read_text())["idea"]
    rows = csv.DictReader((tmp_path / "a.csv").read_text().splitlines())
    assert [float(row["x"]) for row in rows if row["series"] == idea["name"] and row["seed"]] == idea[
        "per_seed"
    ]


@pytest.mark.parametrize(
    ("path", "name"), [("suite-1", "gains"), ("scaling-1/scaling.json", "score"), ("report-1", "differences")]
)
def test_every_kind_of_result_lists_and_draws_its_figures(figure, tmp_path, path, name):
    assert f"\n{name} " in figure(SAMPLES / path)
    assert name in figure(SAMPLES / path, "--out", "a.pdf", status=2)
    assert name in figure(SAMPLES / path, "wrong", status=2)
    figure(SAMPLES / path, name, "--out", "a.svg")
    assert [path.name for path in tmp_path.iterdir()] == ["a.svg"]


def test_a_suite_s_numbers_are_its_tracks_gains_in_percent():
    suite = bench.load_suite(SAMPLES / "suite-1")
    means = suite.to_frame("gains").query("kind == 'mean'").set_index("series").x
    for track, result in suite.to_dict()["tracks"].items():
        assert result["gain"] is None or means[track] == pytest.approx(100 * result["gain"])
    assert "gain" in suite.figure("gains").axes[0].get_xlabel()


def test_only_an_earlier_figure_is_replaced_and_a_refusal_writes_nothing(figure, tmp_path):
    outs = [f"--out=a.{suffix}" for suffix in ("pdf", "svg", "png", "csv")]
    figure(RUN, "seeds", *outs)
    first = {path: path.read_bytes() for path in tmp_path.iterdir()}
    figure(RUN, "parameters", *outs)
    assert all(path.read_bytes() != content for path, content in first.items())
    figure(RUN, "seeds", *outs)
    # A paper that includes the figure holds its signature too.
    first[tmp_path / "paper.pdf"] = b"%PDF-1.5\n" + first[tmp_path / "a.pdf"]
    first[tmp_path / "photo.png"], first[tmp_path / "data.csv"] = b"\x89PNG mine", b"series,x\n"
    for name in ("paper.pdf", "photo.png", "data.csv"):
        (tmp_path / name).write_bytes(first[tmp_path / name])
        assert "did not write it" in figure(RUN, "seeds", "--out=b.csv", "--out", name, status=2)
    assert ".pdf, .svg, .png, .csv" in figure(RUN, "seeds", "--out=b.csv", "--out=b.doc", status=2)
    assert "not a folder" in figure(RUN, "seeds", "--out=b.csv", "--out=a.csv/b.pdf", status=2)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == first


def test_a_missing_result_or_matplotlib_is_named(figure, tmp_path, monkeypatch):
    assert "nowhere" in figure("nowhere", "seeds", status=2)
    assert "holds no saved run" in figure(tmp_path, "seeds", status=2)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert 'pip install ".[plot]"' in figure(RUN, "seeds", "--out=a.csv", "--out=a.pdf", status=2)
    assert not list(tmp_path.iterdir())
    figure(RUN, "seeds", "--out=a.csv")


def test_it_starts_neither_jax_nor_pyplot(tmp_path):
    code = "import sys; from bench.cli.main import main; "
    code += "sys.exit(main(sys.argv[1:]) or bool({'jax', 'matplotlib.pyplot'} & set(sys.modules)))"
    arguments = ["figure", RUN, "seeds", "--out", tmp_path / "a.pdf"]
    assert subprocess.run([sys.executable, "-c", code, *arguments], cwd=ROOT).returncode == 0
