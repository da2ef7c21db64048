"""Every example in a docstring runs, in an empty folder, with `bench`, `jax` and `nn` already imported."""

import doctest
import importlib

import flax.linen as nn
import jax
import pytest

import bench
from tests.support import ROOT


def modules_with_examples():
    """By their names under `bench`. pytest's --doctest-modules would load models/ under its bare name."""
    for folder, package in (("bench", "bench"), ("models", "bench.models"), ("tracks", "bench.tracks")):
        for path in sorted((ROOT / folder).rglob("*.py")):
            if b">>> " in path.read_bytes():
                parts = path.relative_to(ROOT / folder).with_suffix("").parts
                yield ".".join([package, *parts]).removesuffix(".__init__")


@pytest.mark.parametrize("name", list(modules_with_examples()))
def test_the_examples_run_and_show_what_they_say(name, tmp_path, monkeypatch):
    module = importlib.import_module(name)
    found = doctest.DocTestFinder().find(module, extraglobs={"bench": bench, "jax": jax, "nn": nn})
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert any(docstring.examples for docstring in found)
    for docstring in found:
        (tmp_path / docstring.name).mkdir()
        monkeypatch.chdir(tmp_path / docstring.name)
        runner.run(docstring)
    assert runner.failures == 0
