"""A result describes itself once, and every writer shows all of it as text."""

import html as entities
import json
import re
import shutil
import subprocess

import pytest
from markdown_it import MarkdownIt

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
