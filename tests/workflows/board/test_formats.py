import csv
import io
import json
import math
import re
import shutil
import subprocess

import pytest

import bench
from bench.cli.main import main
from bench.workflows.board.records import CSV_HEADER
from tests.report.support import HOSTILE
from tests.report.test_browser import BAD_LABELS, CHROMIUM, OVERFLOW, browser, page  # noqa: F401
from tests.support import ROOT
from tests.workflows.suite.support import BASELINE, DOUBLED, HALVED, MIXED, content, failure, store, summarise

NAMES = [
    HOSTILE,
    r"\input{/x}_50% & #1 $^~",
    "[a]|*b*\n\x1b[2J",
    "=1+1",
    " @A1",
    "a;-2",
    "Müller β 中😀 ą\ud800",
]


@pytest.fixture
def board(capsys):
    def printed(*arguments, status=0):
        assert main(["board", *map(str, arguments)]) == status
        captured = capsys.readouterr()
        return captured.err if status else captured.out

    return printed


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    runs = [content(HALVED, idea=name, track=track) for name in NAMES for track in NAMES[:2]]
    for run in runs:
        run["metric"] = run["baseline"]["name"] = run["provenance"]["config"]["protocol"]["name"] = NAMES[1]
    failures = [failure(name, name, message=name) for name in NAMES]
    return store(tmp_path_factory.mktemp("hostile"), *runs, *failures)


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    runs = [content([score * (n + 1) / 50 for score in BASELINE], idea=f"idea_{n:03}") for n in range(100)]
    runs += [content(MIXED, idea="idea_099", track=f"a_rather_long_name_{n}") for n in range(12)]
    return store(tmp_path_factory.mktemp("crowded"), *runs, failure("endless"))


def test_the_methods_come_beside_the_table_and_state_its_correction(board, tmp_path):
    runs = store(tmp_path / "runs", content(HALVED, idea="less"), content(DOUBLED), failure("endless"))
    text = board(runs, "--out", tmp_path / "table.tex", "--format", "methods", "--top", 1)
    assert "We compared the ideas less and mine with the baseline linear on the task toy." in text
    for fact in (
        "over 3 comparisons",
        "leaves out 1 experiment",
        "144 training runs, counting a shared",
        r"$\pm$",
    ):
        assert text.count(fact) == 1
    assert (tmp_path / "table.tex").read_text().endswith("\\end{table}\n")
    assert "at the 0.05 level, with 95" in board(runs, "--pairs", "--format", "methods")
    assert "must end in one of .html, .csv, .md, .tex, .json," in board(
        runs, "--out", tmp_path / "a", status=2
    )


def test_the_table_for_a_paper(board, tmp_path):
    store(tmp_path, content([3.0, 4, 5, 6, 7, 8, 9, 10], idea="less"), content(DOUBLED), failure("endless"))
    *lines, caption = board(tmp_path, "--format", "markdown").replace("\\", "").splitlines()
    rows = {row[0]: row[1:] for line in lines if (row := [cell.strip() for cell in line.split("|")[1:-1]])}
    # √(42 / 7) = 2.4, where the report's `std` is 2.3. Three cells make 2 / 256 into 0.023.
    assert rows["linear"][:2] == ["8", "7.5 ± 2.4"]
    assert rows["less"][:5] == ["8", "6.5 ± 2.4", "-1 [-1, -1]", "0.023", "33"]
    assert [rows[name][-1] for name in ("less", "mine", "endless")] == ["helps", "harms", "failed (timeout)"]
    assert any("12 epochs on 128 examples" in line for line in lines)
    for fact in ("10 tuning trials", "validation data", "sample standard deviation", "all 3 cells"):
        assert fact in caption


def test_a_track_s_figures_share_one_power_of_ten(board, tmp_path):
    store(tmp_path, content([score / 1e4 for score in HALVED], [score / 1e4 for score in BASELINE]))
    table = board(tmp_path, "--format", "markdown").replace("\\", "")
    assert "in units of 1e-4" in table and "| 7.5 ± 2.4 |" in table
    assert re.search(r"\| 3.[78] ± 1.2 \| -3.[78] \[-4.8, -2.[78]\] \|", table)


def test_csv_and_json_hold_the_same_figures(board, tmp_path):
    store(tmp_path, content(HALVED))
    (row,) = csv.DictReader(io.StringIO(board(tmp_path, "--format", "csv")))
    (cell,) = json.loads(board(tmp_path, "--json"))["cells"]
    assert row == {"board_version": "1", **{key: "" if v is None else str(v) for key, v in cell.items()}}
    assert (cell["baseline_sd"], cell["delta_mean"]) == (pytest.approx(math.sqrt(6)), -3.75)


def test_a_crowded_board_shows_each_track_s_leaders_and_says_what_it_leaves_out(board, crowded):
    shown = board(crowded, "--top", "3")
    assert set(re.findall(r"idea_\d+", shown)) == {"idea_000", "idea_001", "idea_099"}
    assert max(map(len, shown.splitlines())) <= 110
    assert len(set(re.findall(r"a_rather_long_name_\d+", shown))) == 12
    for fact in ("98 more", "endless on toy, timeout", "113 comparisons", "bench confirm"):
        assert fact in " ".join(shown.split())
    caption = board(crowded, "--top", "3", "--format", "markdown").splitlines()[-1]
    assert "all 113 cells" in caption and "15 of 113 runs" in caption


def test_names_stay_text(board, hostile):
    shown = board(hostile)
    assert "\x1b" not in shown and "[a]|*b*" in shown
    assert not re.search("<(script|img)", board(hostile, "--format", "html"))
    _, *markdown = board(hostile, "--format", "markdown").splitlines()
    bare = [re.sub(r"\\.", "", line) for line in markdown]
    assert {line.count("|") for line in bare} == {0, 9} and not set("".join(bare)) & set("<[`$")
    table = board(hostile, "--format", "csv")
    assert {row["idea"] for row in csv.DictReader(io.StringIO(table))} >= {"'=1+1", "' @A1", "a;'-2"}
    assert len(table.splitlines()) == 1 + 3 * len(NAMES)
    assert r"\input" not in board(hostile, "--format", "latex")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
def test_the_latex_compiles_and_fits_its_pages(board, hostile, crowded, tmp_path):
    tables = "".join(
        board(folder, "--format", kind) for folder in (hostile, crowded) for kind in ("latex", "methods")
    )
    opening = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "paper.tex").write_text(f"{opening}\n{tables}\\end{{document}}")
    command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:]
    assert not re.findall("Float too large|Overfull", done.stdout)
    assert len(set(re.findall(r"idea\\_\d+", tables))) == 100


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")
def test_the_pages_fit_a_phone_and_their_links_lead_to_the_runs(board, crowded, tmp_path, page):  # noqa: F811
    tracks = {"a #1": bench.Report(content(HALVED)), "b": bench.Report(content(DOUBLED, track="b"))}
    suite = summarise("trial", {**tracks, "c": failure(track="c")}).save(tmp_path / "runs")
    board(crowded, "--out", tmp_path / "crowded.html")
    board(suite, "--out", tmp_path / "pages" / "board.html")
    for path in (tmp_path / "crowded.html", suite / "report.html", tmp_path / "pages" / "board.html"):
        page.goto(path.as_uri())
        for width in (1280, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert (page.evaluate(OVERFLOW), page.evaluate(BAD_LABELS)) == (0, [])
    page.click(".pb-matrix >> text=+50%**")
    assert page.url == (suite / "a #1" / "report.html").as_uri()


@pytest.mark.parametrize("suffix", [".html", ".csv", ".md", ".tex", ".json"])
def test_out_replaces_an_earlier_board_and_nothing_else(board, tmp_path, suffix):
    target, mine = tmp_path / f"board{suffix}", tmp_path / f"mine{suffix}"
    board(store(tmp_path, content(HALVED)), "--out", target)
    shown = board(store(tmp_path, content(DOUBLED, idea="second")), "--out", target)
    assert "second" in target.read_text() and "2 runs" in shown and "Unreadable" not in shown
    mine.write_text(pasted := f"My\npaper\n{target.read_text()}")
    assert "is not a board" in board(tmp_path, "--out", mine, status=2)
    assert mine.read_text() == pasted


def test_bad_input_names_its_cause(board, tmp_path):
    assert "is not a folder" in board(tmp_path / "absent", status=2)
    (tmp_path / "bench_report.json").write_text("{")
    assert re.search("holds no saved run.*bench_report.json", board(tmp_path, status=2), re.DOTALL)
    assert ".tex" in board(tmp_path, "--out", tmp_path / "table.docx", status=2)
    assert "--top" in board(tmp_path, "--top", "0", status=2)


def test_every_stored_key_is_documented():
    suite = summarise("trial", {"a": content(HALVED)}).to_dict()
    keys = {*suite, *suite["aggregate"], *suite["tracks"]["a"], *CSV_HEADER}
    assert keys - set(re.findall(r"`(\w+)`", (ROOT / "docs" / "reports.md").read_text())) == set()
