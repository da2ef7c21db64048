import json

import pytest

from bench.core.errors import InputError
from bench.report.reading import read_saved

SUMMARY = {"mean": 2.0, "std": 1.0, "per_seed": [1.0, 3.0], "n": 2}
NEW = {
    "bench_version": 2,
    "baseline": SUMMARY,
    "idea": {"name": "é", "per_seed": []},
    "comparison": {},
    "x": 1,
}
OLD = {
    "bench_version": 1,
    "model": "gru",
    "baseline": {"best_config": {"lr": 0.1}, "full": SUMMARY},
    "idea": {"selected_cfg": {"lr": 0.2}, "mean": 1.5},
    "idea_sweep": [{"cfg": {"lr": 0.2}, "result": {"mean": 1.5, "n": 2}}],
    "comparison": {},
    "structural_match": "a forecast",
    "remark": "kept",
}
ENVELOPE = {"worked": False, "bench_report": NEW}
TEXT = json.dumps(NEW, indent=2, ensure_ascii=False)


def content_of(path):
    return read_saved(path).content


@pytest.fixture
def saved(tmp_path):
    def saved(content):
        content = json.dumps(content) if isinstance(content, dict) else content
        path = tmp_path / "report.txt"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return saved


@pytest.mark.parametrize(
    "content",
    [
        TEXT,
        ENVELOPE,
        f"# Run {{3}} [final]\n\n```json\n{TEXT}\n```\nThat is all.",
        f'{{"step": 1}}\n{TEXT}',
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("latin-1"),
    ],
    ids=["bare", "envelope", "titles", "log", "utf-16", "mark", "latin-1"],
)
def test_version_2_comes_back_as_written(saved, content):
    assert content_of(saved(content)) == NEW


def test_the_envelope_around_a_report_or_beside_it(saved, tmp_path):
    assert read_saved(saved(NEW)).envelope_content is None
    assert read_saved(saved(ENVELOPE)).envelope_content == ENVELOPE
    with pytest.raises(InputError, match="holds no bench_report"):
        content_of(tmp_path)
    (tmp_path / "verdict.json").write_text(json.dumps(ENVELOPE))
    assert content_of(tmp_path) == NEW
    (tmp_path / "bench_report.json").write_text(json.dumps(NEW | {"x": 2}))
    assert (read_saved(tmp_path).content["x"], read_saved(tmp_path).envelope_content) == (2, ENVELOPE)


def test_version_1_takes_one_spelling(saved):
    report = content_of(saved(OLD))
    assert (
        report["baseline"]
        == {"name": "gru", "best_cfg": {"lr": 0.1}, "sweep": None, "full": SUMMARY} | SUMMARY
    )
    summary = {"mean": 1.5, "std": None, "per_seed": None, "n": None}
    sweep = [{"cfg": {"lr": 0.2}, "mean": 1.5, "n": 2}]
    assert (
        report["idea"] == {"name": None, "best_cfg": {"lr": 0.2}, "sweep": sweep, "full": summary} | summary
    )
    assert (report["bench_version"], report["track_justification"], report["remark"]) == (
        1,
        "a forecast",
        "kept",
    )
    assert not {"idea_sweep", "structural_match"} & set(report)
    assert content_of(saved(report)) == report


def test_spellings_that_disagree_are_both_kept(saved):
    report = content_of(saved(OLD | {"track_justification": "other"}))
    assert (report["track_justification"], report["structural_match"]) == ("other", "a forecast")


def test_version_1_opens_whole_whatever_its_writer_put_where(saved):
    odd = {
        "comparison": {"p_value": "<0.01", "idea_wins": "8/8"},
        "protocol": "eight seeds",
        "math_check": [],
    }
    found = read_saved(saved(OLD | odd))
    assert {key: found.content[key] for key in odd} == odd
    assert (found.record.comparison.p_value, found.record.baseline.per_seed) == (None, [1.0, 3.0])


def test_what_strict_json_cannot_hold_becomes_none(saved):
    report = content_of(saved(TEXT.replace("3.0", "NaN").replace("2.0", "1e999")))
    assert (report["baseline"]["per_seed"], report["baseline"]["mean"]) == ([1.0, None], None)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (NEW | {"bench_version": 3}, "Upgrade"),
        (NEW | {"bench_version": True}, "only 1 and 2"),
        (NEW | {"idea": None}, "`idea` must be an object"),
        (NEW | {"idea": {"per_seed": [1, "2"]}}, r"idea.per_seed\[1\]"),
        (
            NEW | {"comparison": {"p_value": "small"}},
            "`comparison.p_value` must be a valid number, not 'small'",
        ),
        (NEW | {"doubts": [{"code": "grid_edge"}]}, r"`doubts\[0\].message` is missing"),
        ({"bench_report": "elsewhere.json"}, "the report itself"),
        ({"accuracy": 1}, "holds no report"),
        (json.dumps(ENVELOPE)[:-1], "not valid JSON"),
        (json.dumps(ENVELOPE)[5:], "not valid JSON"),
        (TEXT + json.dumps(OLD), "2 reports that differ"),
        ('{"a":' * 100_000, "nested too deeply|not valid JSON"),
        (b"\x80\x04\x95\x00\x00\x00\x00pickled data", "binary data"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_anything_else_is_refused(saved, content, message):
    with pytest.raises(InputError, match=message):
        content_of(saved(content))
