"""A result describes itself once, and every writer shows all of it as text."""

import html as entities
import json
import re
import shutil
import subprocess

import pytest
from markdown_it import MarkdownIt

import bench
from bench.core.verdict import BETTER, NO_DIFFERENCE, WORSE
from bench.core.warning import ResultWarning
from bench.report import summary, warnings
from bench.report.description import describe
from bench.report.document import html, latex, markdown, terminal
from bench.report.document.blocks import (
    Bullets,
    Code,
    Detail,
    Document,
    Header,
    Paragraph,
    Row,
    Section,
    Span,
    Table,
)
from bench.report.report import record_of
from tests.report.support import HOSTILE, KINDS
from tests.support import a_win, run

WRITERS = {"terminal": terminal.write, "markdown": markdown.write, "html": html.write, "latex": latex.write}


def every_format(report, folder):
    saved = {name: (report.save(folder) / name).read_text() for name in ("README.md", "report.html")}
    envelope = json.loads((folder / "verdict.json").read_text())
    return {
        **saved,
        "verdict.json": envelope["verdict"],
        "terminal": str(report),
        "latex": latex.write(describe(record_of(report))),
        **{f"{style} table": report.to_table(style) for style in ("markdown", "latex")},
    }


def test_a_new_row_of_the_summary_appears_in_every_format(monkeypatch, tmp_path):
    findings = summary.findings
    monkeypatch.setattr(summary, "findings", lambda record: [*findings(record), Row("Energy", "Thrifty.")])
    assert [name for name, text in every_format(a_win(), tmp_path).items() if "Thrifty." not in text] == []


def test_a_new_warning_appears_in_every_format_and_can_undermine_the_win(monkeypatch, tmp_path):
    new = ResultWarning("moonphase", "The moon was full.", undermines_win=True)
    monkeypatch.setattr(warnings, "_about_protocol", lambda record: [new])
    report = run(ablate=True)
    assert (a_win().system_verdict, report.system_verdict) == ("worked", "partial")
    assert report.to_dict()["doubts"] == [{"code": "moonphase", "message": "The moon was full."}]
    assert [name for name, text in every_format(report, tmp_path).items() if "moonphase" not in text] == []


def hostile_document():
    table = Table([[HOSTILE, "b"], [Span(HOSTILE, link="javascript:x"), HOSTILE]], HOSTILE)
    blocks = [Bullets([Row(HOSTILE, HOSTILE)]), Bullets([HOSTILE]), Paragraph(HOSTILE), Code(HOSTILE), table]
    return Document(HOSTILE, [Header(HOSTILE, HOSTILE, HOSTILE), Section(HOSTILE, blocks)])


def test_no_block_lets_text_become_markup():
    as_markdown = MarkdownIt().enable("table").render(markdown.write(hostile_document()))
    for page in (as_markdown, html.write(hostile_document())):
        assert not re.search('<(script|img)|href="javascript:', page)
        assert entities.unescape(page).count(HOSTILE) >= 12
    assert not re.search(r"(?<!\\)\$|<script", latex.write(hostile_document()))


@pytest.mark.parametrize("name", WRITERS)
def test_an_empty_section_is_left_out_and_details_only_from_the_terminal(name):
    blocks = [Section("Empty", [Table([["header"]]), None, Bullets([])]), Detail([Paragraph("Small print")])]
    text = WRITERS[name](Document("", blocks))
    assert ("Empty" in text, "Small print" in text) == (False, name != "terminal")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
def test_a_whole_document_compiles_as_latex(tmp_path):
    documents = [hostile_document(), describe(record_of(KINDS["diverged"]()))]
    opening = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "a.tex").write_text("\n".join([opening, *map(latex.write, documents), r"\end{document}"]))
    command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "a.tex"]
    done = subprocess.run(command, cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:]


def against(controls, verdict=BETTER, doubted=True):
    """The win, or a loss, with controls that have these verdicts."""
    content = a_win().to_dict()
    arms = {
        role: content["ablation"] | {"name": role, "earned": met == BETTER, "comparison": {"verdict": met}}
        for role, met in controls.items()
    }
    content["comparison"]["verdict"] = verdict
    content["doubts"] = [{"code": "some", "message": "It cannot grow."}] * doubted
    content["ablation"], content["controls"] = (
        arms.pop("ablation", None),
        {"recipe": arms.pop("recipe", None)},
    )
    return bench.Report(content | {"matched": arms})


@pytest.mark.parametrize(
    ("role", "rival", "label"),
    [
        ("recipe", "the baseline trained its way", "Same recipe"),
        ("flops", "a baseline of equal cost", "Equal cost"),
    ],
)
def test_the_control_that_puts_a_win_in_doubt_comes_first_in_every_format(role, rival, label, tmp_path):
    report = against(dict.fromkeys(("recipe", "flops", "ablation"), BETTER) | {role: NO_DIFFERENCE})
    for name, text in every_format(report, tmp_path).items():
        if not name.endswith("table"):  # which has a line for each control
            before, _, after = " ".join(text.split()).partition("How much")
            assert f"the win is in doubt: it does not beat {rival}." in before
            assert [each for each in ("Ablation", "Same recipe", "Equal cost") if each in before] == [label]
            assert label not in after.partition("Mechanism")[0]


def test_the_first_lines_tell_of_controls_that_a_win_survives_a_loss_does_not_or_that_could_not_run():
    def opening(report):
        return " ".join(str(report).partition("How much")[0].split())

    assert "; the win holds against a baseline of equal cost" in opening(
        against({"flops": BETTER}, doubted=False)
    )
    lost = opening(against({"params": NO_DIFFERENCE}, WORSE, doubted=False))
    assert "but is not shown to lose to a baseline of equal cost." in lost and "Equal cost" in lost
    assert "cost" not in opening(against({"params": WORSE, "ablation": NO_DIFFERENCE}, WORSE, doubted=False))
    doubted = against({})
    assert "but the win is in doubt. Track" in opening(doubted)
    unrun = bench.Report(doubted.to_dict() | {"controls": {"not_run": {"matched_params": "cannot grow"}}})
    assert "in doubt: a control could not be run." in opening(unrun)
