import importlib.metadata
import json
import os
import subprocess
import sys
import tomllib

import pytest

from tests.support import ROOT


def test_every_package_is_listed_for_the_wheel():
    """setuptools silently leaves out a package that is not listed."""
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = {
        path.parent.relative_to(ROOT)
        for top in ("bench", "models", "tracks", "conf")
        for path in (ROOT / top).rglob("*.py")
    }
    names = {
        ".".join(folder.parts if folder.parts[0] == "bench" else ("bench", *folder.parts))
        for folder in folders
    }
    assert sorted(listed) == sorted(names)


def folder_of_the_models(cwd, *flags, **variables):
    """From a process that has first checked which subpackages it can import."""
    command = [sys.executable, *flags, ROOT / "tests/subpackages.py"]
    return subprocess.check_output(command, cwd=cwd, env=os.environ | variables, text=True).strip()


def test_an_uninstalled_checkout_has_the_three_folders_as_subpackages_and_no_other(tmp_path):
    # -S hides whatever is installed.
    assert folder_of_the_models(tmp_path, "-S", PYTHONPATH=str(ROOT)) == str(ROOT / "models")


def test_an_editable_install_has_the_three_folders_as_subpackages_and_no_other(tmp_path):
    installed = importlib.metadata.distributions(name="pairedbench")
    origins = [json.loads(each.read_text("direct_url.json") or "{}") for each in installed]
    if {"url": ROOT.as_uri(), "dir_info": {"editable": True}} not in origins:
        pytest.skip("This checkout is not installed")
    assert folder_of_the_models(tmp_path, PYTHONPATH="") == str(ROOT / "models")
