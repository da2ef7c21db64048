import functools
import inspect
import json
import re
from dataclasses import replace

import pytest

import bench
from bench.core import catalog
from bench.core.protocol import SUITE_SEEDS
from bench.workflows.suite.members import members
from tests.report.support import HOSTILE
from tests.support import CURVED, LINEAR, RATES, SHORT, TOY
from tests.workflows.suite.support import DOUBLED, HALVED, content, failure, summarise

OPTIONS = {"baseline": LINEAR, "protocol": SHORT, "sweep": RATES, "progress": False}


def _no_data(key, split, count):
    raise RuntimeError("The simulator is down.")


@functools.cache
def a_suite():
    return bench.run_suite(CURVED, [replace(TOY, name="broken", generate=_no_data), TOY], **OPTIONS)


def test_a_track_that_fails_is_shown_and_the_next_one_runs_on_16_seeds():
    tracks = a_suite().to_dict()["tracks"]
    assert [entry["practical_verdict"] for entry in tracks.values()] == ["failed", "helps"]
    assert (tracks["toy"]["n_seeds"], tracks["toy"]["p_holm"]) == (16, 2 * 2 / 2**16)
    assert "The simulator is down." in str(a_suite())
    assert list(a_suite().reports) == ["toy"]


def test_a_saved_suite_opens_again_with_its_tracks(tmp_path):
    folder = a_suite().save(tmp_path / "out")
    loaded = bench.load_suite(folder)
    assert loaded.to_dict() == a_suite().to_dict() == json.loads((folder / "suite_report.json").read_text())
    assert loaded.reports["toy"].curves()["loss"].shape[0] == 16
    assert (folder / "broken" / "failure.json").is_file()
    assert 'href="toy/report.html"' in (folder / "report.html").read_text()
    assert "[toy](toy/README.md)" in (folder / "README.md").read_text()
    with pytest.raises(bench.InputError, match="load_suite"):
        bench.load(folder)


def test_saving_replaces_a_failure_and_never_overwrites_other_results(tmp_path):
    won, lost = bench.Report(content(HALVED)), bench.Report(content(DOUBLED))
    summarise("trial", {"a": won, "b": failure()}).save(tmp_path)
    summarise("trial", {"a": won, "b": won}).save(tmp_path)
    assert not (tmp_path / "b" / "failure.json").exists()
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    for name, tracks, refusal in [
        ("other", {"a": won, "b": won}, "holds the suite trial"),
        ("trial", {"a": won}, "has the track b too"),
        ("trial", {"a": won, "b": lost}, "other results"),
        ("trial", {"a": won, "b": lost.to_dict()}, "other results"),
        ("trial", {"a": won, "b": failure()}, "other results"),
        ("trial", {"a": won, "b": won, "../c": won}, "plain folder"),
    ]:
        with pytest.raises(bench.InputError, match=refusal):
            summarise(name, tracks).save(tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before
    with pytest.raises(bench.InputError, match="not a suite's"):
        summarise("trial", {"a": won}).save(tmp_path / "a")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"suite_version": 1, "su', "cut short"),
        ('{"suite_version": 2}', "later"),
        ('{"suite_version": 1}', "`suite`"),
    ],
)
def test_a_damaged_suite_names_the_cause(tmp_path, text, cause):
    (tmp_path / "suite_report.json").write_text(text)
    with pytest.raises(bench.InputError, match=cause):
        bench.load_suite(tmp_path)


@pytest.mark.parametrize(
    ("suite", "options", "cause"),
    [
        ("physic", {}, "Did you mean 'physics'"),
        ([], {}, "at least one track"),
        ([TOY, "dinamics"], {}, "Did you mean 'dynamics'"),
        ([TOY, TOY], {}, "both be saved as toy"),
        ([TOY], {"seed": 3}, "Did you mean 'seeds'"),
    ],
)
def test_bad_input_is_refused_before_any_track_runs(suite, options, cause):
    with pytest.raises(bench.InputError, match=cause):
        bench.run_suite(CURVED, suite, **OPTIONS, **options)


def test_a_track_can_be_in_a_suite_at_two_sizes():
    tracks = [{"name": "mqar", "length": 32}, {"name": "mqar", "length": 64}, "own/mine.py"]
    assert list(members(tracks)) == ["mqar,length=32", "mqar,length=64", "mine"]


def test_every_track_that_needs_no_file_and_no_extra_is_in_the_suite_all():
    def needs_a_file(name):
        parameters = inspect.signature(catalog.load_track(name)).parameters.values()
        return any(parameter.default is parameter.empty for parameter in parameters)

    generated = {name for name in catalog.files("track") if not needs_a_file(name)} - {"mnist1d"}
    assert set(members("all")) == generated


def test_the_default_seeds_can_pass_the_correction_for_all_tracks():
    least_p = 2 / 2**SUITE_SEEDS  # of the two-sided sign-flip test, when every seed agrees
    assert least_p * len(members("all")) < 0.05


def test_names_stay_text():
    tracks = {HOSTILE: content(HALVED, idea=HOSTILE), "b": failure(message=f"\x1b[2J{HOSTILE}")}
    suite = summarise(HOSTILE, tracks, command=HOSTILE)
    assert "<script" not in suite._repr_html_() and "&lt;script&gt;window.ran" in suite._repr_html_()
    prose = re.sub(r"^```.*?^```", "", suite._repr_markdown_(), flags=re.S | re.M)
    assert "<" not in "".join(prose).replace("\\<", "")
    assert "\x1b" not in str(suite) and "[bold]" in str(suite)
