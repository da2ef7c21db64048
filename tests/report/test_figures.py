"""A page's plots as matplotlib figures, and their numbers."""

import io
import re
import sys
from importlib import resources

import matplotlib
import numpy as np
import pytest
from matplotlib.text import Text

import bench
from bench.report.document import drawing, plots
from bench.report.document.blocks import Document, Figure, Figures, Section
from bench.report.document.charts import Band, Chart, Label, Line, counting_axis, fitted_axis, upright
from bench.report.report import document_of
from tests.report.support import KINDS, named, with_scores
from tests.support import a_race, a_win

pytestmark = pytest.mark.filterwarnings("error::UserWarning")  # a missing glyph, or a layout that fails


def saved(figure, kind="svg"):
    figure.savefig(picture := io.BytesIO(), format=kind)
    return picture.getvalue()


def rows(frame, kind, series):
    return frame[(frame.kind == kind) & (frame.series == series)]


def test_every_plot_of_the_page_has_a_name_and_a_wrong_one_lists_them():
    names = list(plots.plots_of(document_of(a_win())))
    assert len(names) == a_win()._repr_html_().count("<figure>")
    assert {"seeds", "differences", "arms", "validation", "tuning", "flops-per-step"} < set(names)
    for wrong in ("seed", None, ["seeds"]):
        with pytest.raises(bench.InputError, match=f"Choose from: {', '.join(sorted(names))}"):
            a_win().figure(wrong)
    with pytest.raises(bench.InputError, match="no figure"):
        KINDS["invalid"]().figure("seeds")


def test_a_new_figure_gets_a_name_a_legend_and_numbers_by_itself():
    x, y = counting_axis(2, "position"), fitted_axis([0, 1])
    marks = [Band(1, 2, "muted"), upright(1, y, "rule"), Label(1, 1, "unseen"), Line([0, 2], [1, 1], "idea")]
    figure = Figure("Accuracy by position", Chart(x, y, marks, ""))
    legend = [("idea", "mine"), ("baseline", "absent"), ("muted", "held out")]
    found = plots.plots_of(Document("", [Section("New", [Figures([figure, None, figure], legend)])]))
    assert list(found) == ["accuracy-by-position", "accuracy-by-position-2"]
    plot = found["accuracy-by-position"]
    assert [text.get_text() for text in plot.to_figure().legends[0].texts] == ["mine", "held out"]
    band = [["held out", "band", 1, None], ["held out", "band", 2, None]]
    line = [["mine", "line", 0, 1], ["mine", "line", 2, 1]]
    assert plot.numbers() == (["series", "kind", "x", "y"], [*band, *line])


def test_the_seeds_are_drawn_and_listed_at_their_scores():
    baseline, idea = [4.0, 5, 6, 7, 8, 9], [1.0, 3, 2, 8, 4, 3]
    report = with_scores(baseline, idea)
    lines = report.figure("seeds").axes[0].lines
    for marker, name, scores in (("s", "linear", baseline), ("o", "curved", idea)):
        drawn = [line.get_xdata()[0] for line in lines if line.get_marker() == marker]
        assert drawn == [*scores, np.mean(scores)]
        listed = rows(report.to_frame("seeds"), "seed", name)
        assert (listed.seed.tolist(), listed.x.tolist()) == (list(range(6)), scores)
    frame = report.to_frame("differences")
    assert list(frame) == ["series", "kind", "seed", "x"]
    assert set(frame.series) == {"curved minus linear"}
    # With six seeds, the interval runs from the smallest difference to the largest.
    assert frame.x.tolist() == pytest.approx([-3, -2, -4, 1, -4, -6, -6, 1, -3])
    assert frame.kind.tolist()[6:] == ["interval", "interval", "mean"]


def test_the_numbers_are_those_measured_and_not_the_places_where_they_are_drawn():
    report = KINDS["diverged"]()
    assert rows(report.to_frame("tuning"), "diverged", "curved").y.isna().tolist() == [True]
    assert report.to_frame("training-loss").y.replace(np.inf, 0).max() == pytest.approx(1e30)
    signature = report.to_frame("output-size")
    assert signature[signature.series == "bound"].x.tolist() == [1.0]
    assert rows(signature, "seed", "curved").x.tolist()[1:] == [0.0, 1e-15, 3.0]
    race, validation = a_race().to_dict(), a_race().to_frame("validation")
    assert validation[validation.series == "target"].y.tolist() == [race["judge"]["target"]]
    third = rows(validation, "seed", "plain").query("seed == 3")
    assert third.y.tolist() == a_race().curves()["validation"][3].tolist()
    assert a_race().to_frame("parameters").x.tolist() == [33, 33]


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        *(("win", name) for name in ("arms", "tuning", "memory", "prediction")),
        *(("target", name) for name in ("arrivals", "ratios", "validation")),
        *(("long_names", name) for name in ("arms", "tuning", "parameters")),
        *(("diverged", name) for name in ("training-loss", "output-size")),
        ("enormous", "seeds"),
    ],
)
def test_everything_lies_within_a_column(kind, name):
    figure = KINDS[kind]().figure(name)
    figure.draw_without_rendering()
    (left, bottom), (right, top) = figure.get_tightbbox().get_points()
    assert min(left, bottom, 3.25 - right, figure.get_figheight() - top) > -0.01
    assert figure.axes[0].get_position().width > 0.5


def test_a_name_stays_text_whatever_the_user_s_settings():
    report = named("$\\frac{$ _中\x1b")
    report = bench.Report(
        report.to_dict() | {"idea": report.to_dict()["idea"] | {"name": "_$\\frac{$中\x1b"}}
    )
    with matplotlib.rc_context({"text.usetex": True}):
        figures = [report.figure(name) for name in ("seeds", "arms", "parameters")]
        assert all(saved(figure) for figure in figures)
    for figure in figures[::2]:
        assert "_$\\frac{$U+4E2D\\x1b" in [text.get_text() for text in figure.findobj(Text)]


def test_a_pdf_embeds_truetype_and_the_user_s_settings_stay_as_they_were():
    before = matplotlib.rcParams.copy()
    figure = a_win().figure("seeds")
    pdf = saved(figure, "pdf")
    assert (b"/FontFile2" in pdf, b"/Type3" in pdf) == (True, False)
    assert dict.items(matplotlib.rcParams) == dict.items(before)
    assert figure.canvas.manager is None  # pyplot does not hold it
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_every_colour_of_the_page_has_a_look_and_no_two_arms_look_alike_in_grey():
    styles = resources.files("bench.report.document").joinpath("style.css").read_text()
    arms = dict(re.findall(r"\.pb-([\w-]+) \{ --colour: light-dark\((#\w+)", styles))
    assert {arm: drawing.LOOKS[arm].colour for arm in arms} == arms
    assert len({drawing.LOOKS[arm].marker for arm in arms}) == len(arms) >= 7
    assert len({drawing.LOOKS[arm].dashes for arm in arms}) == len(arms)


def test_no_line_crosses_a_label_in_the_figure_of_every_arm():
    figure = with_scores([1.0] * 8, [2.0] * 8).to_dict() | {"ablation": a_win().to_dict()["ablation"]}
    figure = bench.Report(figure).figure("arms")
    figure.draw_without_rendering()
    (axes,) = figure.axes
    rule = axes.transData.transform(axes.lines[0].get_xydata())
    pieces = [sorted(ends) for ends in zip(rule[:-1, 1], rule[1:, 1], strict=True) if np.isfinite(ends).all()]
    assert len(pieces) == len(axes.texts) == 2
    for box in (text.get_window_extent() for text in axes.texts):
        assert all(high < box.y0 or box.y1 < low for low, high in pieces)


def test_without_matplotlib_the_error_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[plot\]"'):
        a_win().figure("seeds")
    assert len(a_win().to_frame("seeds")) == 18
