"""A MkDocs hook that generates the reference from the public docstrings and the commands' help."""

import contextlib
import importlib
import io
import os
import re
from unittest import mock

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

from bench.cli.main import COMMANDS, main

# By page: its title, and the module whose public names it describes.
MODULES = {
    "python": ("Python", "bench"),
    "parts": ("Parts", "bench.parts"),
    "signatures": ("Signatures", "bench.signatures"),
}


def on_files(files: Files, config: MkDocsConfig) -> Files:
    pages = {name: names_page(*each) for name, each in MODULES.items()} | {"commands": commands_page()}
    for name, content in pages.items():
        files.append(File.generated(config, f"reference/{name}.md", content=content))
    return files


def names_page(title: str, module: str) -> str:
    others = [other for _, other in MODULES.values()]
    names = [f"{module}.{name}" for name in sorted(importlib.import_module(module).__all__, key=str.lower)]
    opening = (
        f"::: {module}\n    options: {{members: false, show_root_heading: false, show_root_toc_entry: false}}"
    )
    return "\n\n".join([f"# {title}", opening, *(f"::: {name}" for name in names if name not in others)])


def commands_page() -> str:
    parts = ["# Commands", "`pairedbench` and `python -m bench` are the same command.", *_sections([])]
    return "\n\n".join([*parts, *(part for name in sorted(COMMANDS) for part in _sections([name]))])


def _sections(words: list[str]) -> list[str]:
    """A command's help, and that of each of its subcommands."""
    text = _help_of(words)
    heading = f"{'#' * max(len(words) + 1, 2)} {' '.join(words) or 'An experiment'}"
    has_subcommands = "COMMAND ..." in text.partition("\n")[0]
    below = [_sections([*words, name]) for name in re.findall(r"^  (\w+)  ", text, re.M) if has_subcommands]
    return [heading, f"```text\n{text}```", *(part for own in below for part in own)]


def _help_of(words: list[str]) -> str:
    with (
        mock.patch.dict(os.environ, COLUMNS="90", NO_COLOR="1"),
        contextlib.redirect_stdout(io.StringIO()) as printed,
        contextlib.suppress(SystemExit),
    ):
        main([*words, "--help"])
    return printed.getvalue()
