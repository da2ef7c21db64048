import html
import math
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import bench
from bench.report.document.charts import fitted_axis
from tests.report.support import HOSTILE, KINDS, a_classifier, named, with_readings, with_scores
from tests.support import SHARED, a_win


def titles(report):
    return re.findall("<h2>(.*?)</h2>", report._repr_html_())


def text_of(report):
    return " ".join(
        html.unescape(re.sub("<style>.*?</style>|<.*?>", " ", report._repr_html_(), flags=re.S)).split()
    )


def test_the_verdict_comes_first_and_the_command_last():
    assert text_of(a_win()).startswith("helps Track toy")
    assert titles(a_win()) == [
        *("Paired seeds", "Learning curves", "Tuning", "Cost", "Signatures", "Sample predictions"),
        *("Method and limits", "Repeat it"),
    ]
    assert "against curved (ablated)" in text_of(a_win())


def test_an_invalid_report_gives_its_reason_and_no_evidence():
    report = KINDS["invalid"]()
    assert titles(report) == ["Repeat it"]
    assert "Warnings curved reads the future." in text_of(report)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_no_missing_value_shows_as_python_writes_it(kind):
    report = KINDS[kind]()
    markup = report._repr_html_().partition("</style>")[2].replace("None claimed", "")
    assert re.findall(r".{0,30}\b(?:None|nan|inf)\b", markup + str(report).replace("None claimed", "")) == []


@pytest.mark.parametrize(
    ("direction", "tone", "side"), [("lower", "bad", "Left"), ("higher", "good", "Right")]
)
def test_a_higher_score_is_good_or_bad_as_the_track_says(direction, tone, side):
    content = with_scores([1.0] * 8, [2.0] * 8, higher_is_better=direction == "higher").to_dict()
    report = bench.Report(content | {"metric_direction": f"{direction} is better"})
    assert re.findall('<circle class="pb-(good|bad)"', report._repr_html_()) == [tone] * 8
    assert f"{side} of the line, the idea is better" in text_of(report)


@pytest.mark.parametrize(("reused", "said"), [(3000, ["Reused 3,000 of 4,000 training steps."]), (0, [])])
def test_reuse_is_stated_where_there_was_any(reused, said):
    content = a_win().to_dict()
    assert "reused_steps" in content["timing"]
    content["timing"] |= {"steps": 1000, "reused_steps": reused}
    for text in (str(bench.Report(content)), text_of(bench.Report(content))):
        assert re.findall(r"Reused.*?\.", text) == said


def test_readings_show_the_median_of_the_seeds_that_are_finite():
    report = with_readings([[1.0, 0.0, 10.0], [None] * 3, [2.0, 0.0, 30.0], [7.0, 0.0, 80.0]], HOSTILE)
    rows = f"{HOSTILE} at horizon 1 1 2 9 {HOSTILE} at horizon 3 4 30 9 share 0.5 0 n/a"
    assert f"reading linear curved mean {rows}" in text_of(report)
    assert "share 0.5 0 n/a" in " ".join(str(report).split())
    assert "at horizon 3 | 4 | 30 | 9 |" in report._repr_markdown_()
    assert "<script" not in report._repr_html_()


def test_a_curve_past_the_training_length_has_that_length_marked():
    content = with_readings([[1.0, 0.9, 0.5]], "accuracy").to_dict()
    content["readings"] |= {"along": "position", "trained_to": 2}
    report = bench.Report(content)
    assert "the training length, 2" in text_of(report)
    lines = report.figure("accuracy-by-position").axes[0].lines
    assert [2, 2] in [list(line.get_xdata()) for line in lines]
    assert "target" not in [text.get_text() for text in lines[0].figure.legends[0].get_texts()]


@pytest.mark.parametrize("stored", [7, {"arms": []}, {"arms": {"idea": {"a": "b", "c": [[], {}, [[1]]]}}}])
def test_damaged_readings_leave_the_report_readable(stored):
    report = bench.Report(a_win().to_dict() | {"readings": stored})
    assert "curved beats linear" in text_of(report)
    assert "curved beats linear" in str(report)


def test_the_classes_shown_are_the_model_s_at_the_scored_positions():
    report = a_classifier()
    targets = report._archive.arrays["samples/targets"]
    said = report.predictor()(np.eye(3)[targets]).argmax(-1)
    rows = [" ".join(map(str, classes[:, 1:].ravel()[:20])) for classes in (targets, said)]
    assert f"target {rows[0]} normed" in text_of(report)
    assert f"sgd {rows[1]}" in text_of(report)
    labelled = replace(report, _content=report.to_dict() | {"data": {"classes": ["<0>", "<1>", "<2>"]}})
    assert "target " + re.sub(r"\d", r"<\g<0>>", rows[0]) in text_of(labelled)


@pytest.mark.parametrize("name", [HOSTILE, "[bold]x[/bold]"])
def test_every_name_stays_text_in_the_summary_the_readme_and_the_table(name):
    report = named(name)
    summary = "".join(str(report).split())
    for place in ("idea", "track", "column", "claim", "warning"):
        assert "".join(f"{place}{name}".split()) in summary
    for text, places in (
        (report._repr_markdown_(), ("idea", "track", "metric", "signature", "column")),
        (report.to_table(), ("idea", "track", "metric", "reference")),
    ):
        rendered = MarkdownIt().enable("table").render(text)
        assert not re.search("<(script|img)", rendered)
        assert all(f"{place} {name}" in html.unescape(rendered) for place in places)


@pytest.mark.skipif(not SHARED.is_dir(), reason="the version 1 reports are not here")
def test_the_earlier_bench_s_reports_show_their_seeds():
    paths = sorted((SHARED / "reports").glob("*.txt"))
    assert paths
    for report in map(bench.load, paths):
        assert len(re.findall('<circle class="pb-(?:good|bad)"', report._repr_html_())) == 8
        assert "Learning curves" not in titles(report)


@given(st.lists(st.floats(), max_size=4), st.sampled_from([None, True, False]))
def test_an_axis_holds_any_values_in_order_and_labels_its_ticks_truly(values, log):
    axis = fitted_axis(values, log=log)
    places = [axis.place(value) for value in sorted(filter(math.isfinite, values))]
    assert places == sorted(places)
    assert all(0 <= place <= 100 for place in places)
    assert axis.ticks
    for tick, label in axis.ticks.items():
        assert float(label.replace(",", "")) == pytest.approx(
            tick, rel=1e-9, abs=1e-3 * (axis.end - axis.start)
        )
