"""What 0.1.0 promised still holds. release/ has its interface and two of its files: never edit them."""

import itertools
import json
from pathlib import Path

import pytest

import bench
from tests.formats import interface

RELEASE = Path(__file__).parent / "release"
INTERFACE = (RELEASE / "interface.json").read_text(encoding="utf-8")
# The one default that differs, since a win that has not met its ablation can have the wrong cause.
RECORDED = json.loads(
    INTERFACE.replace("ablate=False", "ablate=None").replace('"ablate": false', '"ablate": null')
)


def breaks(old, new, path=""):
    """How `new` would break what was written for `old`. Anything optional may be added."""
    if path.endswith("/runs") and len(old) == len(new):  # a suite's configs
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict):
        gone = [f"{path}/{key} is gone" for key in old if key not in new]
        return gone + [
            each for key in old if key in new for each in breaks(old[key], new[key], f"{path}/{key}")
        ]
    if path.endswith("/positional"):
        holds = new[: len(old)] == old and all(map(is_optional, new[len(old) :]))
    elif path.endswith("/other"):
        holds = set(old) <= set(new) and all(map(is_optional, set(new) - set(old)))
    elif path.endswith(("/choices", "/bases")):
        holds = set(old) <= set(new)
    elif path.endswith("/required"):
        holds = old or not new
    else:
        holds = old == new
    return [] if holds else [f"{path} was {old} and is {new}"]


def is_optional(parameter):
    return "=" in parameter or parameter.startswith("*")


@pytest.mark.parametrize(
    ("function", "is_compatible"),
    [
        (lambda a, b=1, *, c=2: 0, True),
        (lambda a, b=1, d=3, *, e=4, c=2: 0, True),
        (lambda a, *, c=2: 0, False),
        (lambda a, b=1: 0, False),
        (lambda x, b=1, *, c=2: 0, False),
        (lambda a, b=2, *, c=2: 0, False),
        (lambda a, b=1, *, c=3: 0, False),
        (lambda a, d=3, b=1, *, c=2: 0, False),
        (lambda a, *, b=1, c=2: 0, False),
        (lambda a, b=1, *, c=2, d: 0, False),
    ],
)
def test_only_an_optional_addition_counts_as_compatible(function, is_compatible):
    old, new = map(interface.parameters_of, (lambda a, b=1, *, c=2: 0, function))
    assert (breaks(old, new) == []) is is_compatible


@pytest.mark.parametrize("name", RECORDED["names"])
def test_a_name_imports_and_keeps_its_parameters_and_members(name):
    assert breaks(RECORDED["names"][name], interface.describe(interface.imported(name))) == []


@pytest.mark.parametrize("module", [bench, bench.signatures], ids=lambda module: module.__name__)
def test_every_export_is_still_exported(module):
    pairs = (name.split(":") for name in RECORDED["names"])
    assert {name for owner, name in pairs if owner == module.__name__} <= set(module.__all__)


@pytest.mark.parametrize("command", RECORDED["commands"])
def test_a_command_keeps_its_arguments(command):
    old, new = RECORDED["commands"][command], interface.arguments_of(command)
    assert breaks(old, new) == []
    assert [name for name in new if name not in old and new[name].get("required")] == []


@pytest.mark.parametrize("choice", RECORDED["configs"])
def test_a_packaged_config_keeps_its_keys_and_values(choice):
    assert breaks(RECORDED["configs"][choice], interface.config_of(choice)) == []


def test_every_setting_can_be_given():
    given = {"match": "none", "ablate": True, "margin": 0.1, "effect": 0.2, "matmul": "high"}
    given |= {"seeds": [3, 5], "deterministic": False}
    words = [f"{key}={json.dumps(value)}" for key, value in given.items()]
    unprinted = ["cache=false", "out=somewhere", "timeout=60", "distributed=false"]
    assert breaks(given, interface.config_of(*words, *unprinted)) == []


def test_a_run_keeps_its_flags(tmp_path):
    (tmp_path / "idea").mkdir()
    (tmp_path / "idea/mine.yaml").write_text("{name: symplectic, width: 10}")
    for many, folder in itertools.product(("-m", "--multirun"), ("-cd", "--config-dir")):
        assert "width: 10" in interface.printed_by(many, folder, str(tmp_path), "+idea=mine", "--cfg")
    assert interface.printed_by("-h") == interface.printed_by("--help") != ""
    assert interface.printed_by("--version").split() == ["pairedbench", bench.__version__]


def test_every_environment_variable_is_still_read():
    assert set(RECORDED["variables"]) <= set(interface.variables())


@pytest.mark.slow
def test_a_user_s_copies_of_a_model_and_a_track_give_the_scores_of_the_built_ins(optimised):
    protocol = {"name": "quick", "trials": 2, "epoch_share": 0.05}

    def scores(idea, track):
        content = bench.run(idea, track, protocol=protocol, progress=False).to_dict()
        checks = content["mechanism_signature"]["checks"]
        return [each["per_seed"] for each in (content["idea"], content["baseline"], *checks)]

    copied = scores(str(RELEASE / "symplectic.py"), str(RELEASE / "dynamics.py"))
    assert len(copied) == 2 + 3
    assert copied == scores("symplectic", "dynamics")
