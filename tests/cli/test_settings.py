"""The settings and flags of a run reach its resolved config."""

import json

import pytest

import bench
from bench.cli.main import main


@pytest.fixture
def printed(capsys):
    def printed(*words):
        assert main(list(words)) == 0
        return capsys.readouterr().out

    return printed


def test_every_setting_can_be_given(printed):
    given = {"match": "none", "ablate": True, "margin": 0.1, "effect": 0.2, "matmul": "high"}
    given |= {"seeds": [3, 5], "deterministic": False}
    words = [f"{key}={json.dumps(value)}" for key, value in given.items()]
    unprinted = ["cache=false", "out=somewhere", "timeout=60", "distributed=false"]
    config = json.loads(printed("idea=symplectic", *words, *unprinted, "--cfg", "--json"))
    assert {key: config[key] for key in given} == given


@pytest.mark.parametrize(("many", "folder"), [("-m", "-cd"), ("--multirun", "--config-dir")])
def test_a_flag_has_a_short_and_a_long_form(many, folder, printed, tmp_path):
    (tmp_path / "idea").mkdir()
    (tmp_path / "idea/mine.yaml").write_text("{name: symplectic, width: 10}")
    assert "width: 10" in printed(many, folder, str(tmp_path), "+idea=mine", "--cfg")


def test_help_and_version_are_printed(printed):
    assert printed("-h") == printed("--help") != ""
    assert printed("--version").split() == ["pairedbench", bench.__version__]
