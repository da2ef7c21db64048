"""The commands, names and calls that the user docs show are accepted. Nothing is trained."""

import argparse
import ast
import contextlib
import inspect
import json
import pkgutil
import re
import shlex
import shutil
from pathlib import Path
from unittest import mock

import pytest

from bench.cli.main import COMMANDS, main
from tests.support import ROOT

PATTERNS = (
    "README.md",
    "docs/*.md",
    "bench/*guide.md",
    "bench/templates/*",
    "notebooks/*.ipynb",
    "examples/**/*.py",
)
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"(?:python -m bench|^pairedbench) (.*)", re.MULTILINE)


def as_markdown(path):
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".ipynb":
        forms = {"code": "```python\n{}\n```", "markdown": "{}"}
        cells = json.loads(text)["cells"]
        return "\n".join(forms[cell["cell_type"]].format("".join(cell["source"])) for cell in cells)
    return f"```python\n{text}```" if path.suffix == ".py" else text


PAGES = {
    path.relative_to(ROOT).as_posix(): as_markdown(path)
    for each in PATTERNS
    for path in sorted(ROOT.glob(each))
}


def blocks(page, *languages):
    return [code for language, code in BLOCK.findall(page) if language in languages]


def commands_in(page):
    return [line for code in blocks(page, "sh", "") for line in COMMAND.findall(code.replace("\\\n", " "))]


SHOWN = sorted(
    {" ".join(line.partition(" #")[0].split()) for page in PAGES.values() for line in commands_in(page)}
)


@pytest.fixture
def users_files(tmp_path, monkeypatch):
    """A working folder with the ideas and the config files that the docs speak of, but no data."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    for name in ("mine", "layer", "ideas/first"):
        assert main(["new", name]) == 0
    for code in (code for page in PAGES.values() for code in blocks(page, "yaml")):
        if named := re.match(r"# (conf/\S+)", code):
            Path(named[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(named[1]).write_text(code, encoding="utf-8")


class Parsed(BaseException):
    """Stops a command once its parser has accepted the arguments, and holds those that it passed on."""


def passed_on_by_parser(words):
    """The arguments that a command's parser leaves to be read as settings. A refusal raises SystemExit."""

    def stopping(name):
        parse = getattr(argparse.ArgumentParser, name)

        def parse_and_stop(parser, argv):
            patches.close()  # the methods call each other
            result = parse(parser, argv)
            raise Parsed(result[1] if isinstance(result, tuple) else [])

        return parse_and_stop

    with contextlib.ExitStack() as patches, pytest.raises(Parsed) as stopped:
        for name in ("parse_args", "parse_intermixed_args", "parse_known_args"):
            patches.enter_context(mock.patch.object(argparse.ArgumentParser, name, stopping(name)))
        main(words)
    return stopped.value.args[0]


def is_accepted(line, capsys):
    words = shlex.split(re.split(r" (?:>|\|\|) ", line)[0])
    if words[0] == "check":  # which takes an idea, and then a run's settings
        words = [f"idea={words[1]}", *words[2:]]
    elif words[0] == "watch":  # which takes a run's settings, and never ends
        words = words[1:]
    elif words[0] in COMMANDS:
        try:
            words = passed_on_by_parser(words)
        except SystemExit:
            return False
    if not words or main([*words, "--cfg"]) == 0:
        return True
    # A track's options are checked before it looks for its file.
    error, data = capsys.readouterr().err, re.search(r"track\.path=(\S+)", line)
    print(error)
    return bool(data and data[1] in error)


@pytest.mark.parametrize("line", SHOWN)
def test_a_command_is_accepted(line, users_files, capsys):
    assert is_accepted(line, capsys)


@pytest.mark.parametrize(
    "line",
    [
        "bord runs",
        "board runs --triples",
        "check mine.py trak=dynamics",
        "scale +idea=mine.py --over length --values 8 --costs",
        "+idea=mine.py protocol.epoch=4",
        "+idea=mine.py track=table track.path=loans.csv track.target=y track.goal=y",
    ],
)
def test_a_wrong_command_is_found(line, users_files, capsys):
    assert not is_accepted(line, capsys)


def faults_in(page):
    """The names under `bench` that do not exist, and the calls that do not fit their signatures."""
    faults = []
    nodes = [node for code in blocks(page, "python") for node in ast.walk(ast.parse(code))]
    imported = {
        alias.asname or alias.name: f"{node.module}.{alias.name}"
        for node in nodes
        if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "bench"
        for alias in node.names
    }
    found = {}
    for name in {*re.findall(r"(?<![\w/])bench(?!\.py\b)(?:\.\w+)+", page), *imported.values()}:
        try:
            found[name] = pkgutil.resolve_name(name)
        except AttributeError:
            faults.append(f"{name} does not exist")
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        name = ast.unparse(call.func)
        is_unpacked = any(isinstance(each, ast.Starred) for each in call.args)
        if function := found.get(imported.get(name, name)):
            signature = inspect.signature(function)
            bind = signature.bind_partial if is_unpacked else signature.bind
            try:
                bind(*call.args, **{each.arg: 0 for each in call.keywords if each.arg})
            except TypeError as error:
                faults.append(f"{ast.unparse(call)}: {error}")
    return faults


@pytest.mark.parametrize("page", PAGES)
def test_the_names_exist_and_the_calls_fit(page):
    assert faults_in(PAGES[page]) == []


@pytest.mark.parametrize(
    "code",
    [
        "bench.Track.from_lists(x, y)",
        "bench.Track.from_arrays(x)",
        "bench.Idea(Mine, optimiser=adam)",
        "from bench.parts import Atention",
        "from bench.parts import Attention; Attention(head=2)",
    ],
)
def test_a_wrong_name_or_call_is_found(code):
    assert faults_in(f"```python\n{code}\n```")


def test_every_environment_variable_is_read():
    source = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "bench").rglob("*.py"))
    shown = {name for page in PAGES.values() for name in re.findall(r"BENCH_[A-Z_]+", page)}
    assert shown and [name for name in shown if f'"{name}"' not in source] == []
