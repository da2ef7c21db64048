"""The files whose content a program's runs are stored by."""

import ast
import contextlib
import glob
import hashlib
import itertools
import json
import os
import re
import stat
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from bench.core.errors import InputError
from bench.core.record import canonical
from bench.training.cache import COMPILED, NOTE_SUFFIX, private_cache
from bench.training.external.template import Template, fill, keys_in

Mention: TypeAlias = tuple[str, str]  # the word before, and a pattern that may match files

_ANY = "\0"  # in place of a seed or a rate


class Watched:
    """Files as they were when the experiment began."""

    def __init__(self, root: Path, files: Iterable[Path]):
        self._root = root
        self._stamps = {str(file): _stamp(str(file)) for file in files}
        self._contents = {file: _content(file) for file in self._stamps}
        self.digest = digest({self._name(file): each for file, each in self._contents.items() if each})

    def require_unchanged(self) -> None:
        for file, then in self._stamps.items():
            if (now := _stamp(file)) != then:
                if _content(file) != self._contents[file]:
                    raise InputError(
                        f"{self._name(file)} changed while the runs were under way, so the latest does not "
                        "count. Undo the edit, and the same command goes on. If the program itself writes "
                        "that file, name it with --ignore."
                    )
                self._stamps[file] = now

    def _name(self, file: str) -> str:
        return file.removeprefix(f"{self._root}{os.sep}")


def digest(value: Any) -> str:
    return hashlib.sha256(canonical(value).encode()).hexdigest()


def mentions(template: Template, grid: Mapping[str, Sequence[Any]]) -> list[Mention]:
    """Each word and each part of one, as in --config=a.yaml, at each value of the grid."""
    found = []
    for before, word in itertools.pairwise(("", *template.words)):
        keys = keys_in(word)
        for values in itertools.product(*(grid.get(key, [_ANY]) for key in keys)):
            text = fill(word, dict(zip(keys, values, strict=True)))
            parts = [before, *re.split(r"[\s=,]+", text)]
            for option, part in [
                (before, text),
                (parts[1], text.partition("=")[2]),
                *itertools.pairwise(parts),
            ]:
                module = part.replace(".", "/")
                names = [f"{module}.py", f"{module}/__main__.py"] if option == "-m" else [part]
                found += [(option, glob.escape(name).replace(_ANY, "[0-9]*")) for name in names]
    return [each for each in dict.fromkeys(found) if each[1] not in ("", "[0-9]*")]


def named_files(folder: Path, named: Iterable[Mention]) -> list[Path]:
    matches = (name for _, pattern in named for name in glob.glob(pattern, root_dir=folder))  # noqa: PTH207
    return [file for name in matches if os.path.isfile(file := located(folder, name))]


def located(folder: Path, name: str | Path) -> Path:
    """Without `..`, but with its links, which may be pointed elsewhere."""
    return Path(os.path.normpath(folder / name))


def files_under(path: Path) -> Iterator[Path]:
    yield path
    seen = set()
    for folder, inner, names in os.walk(path, followlinks=True):
        seen.add(os.path.realpath(folder))
        inner[:] = [
            name
            for name in sorted(set(inner) - {".git", "__pycache__"})
            if os.path.realpath(Path(folder, name)) not in seen
        ]
        yield from (Path(folder, name) for name in names)


def with_imports(folder: Path, files: Iterable[Path]) -> set[Path]:
    """With the modules that the Python files among them import from beside themselves or from `folder`."""
    found, waiting = set(files), [file for file in files if file.suffix == ".py"]
    places = {folder, folder / "src", *(file.parent for file in waiting)}
    while waiting:
        file = waiting.pop()
        for level, parts in _imports(file):
            starts = file.parents[level - 1 : level] if level else places
            for start, count in itertools.product(starts, range(1, len(parts) + 1)):
                stem = Path(start, *parts[:count])
                for module in {Path(f"{stem}.py"), stem / "__init__.py"} - found:
                    if os.path.isfile(module):
                        found.add(module)
                        waiting.append(module)
    return found


@contextlib.contextmanager
def outputs_among(folder: Path, named: Sequence[Mention]) -> Iterator[set[Mention]]:
    """Those that a program created in an earlier experiment here, as with `--save model.pt`.

    What is absent now is noted before the runs, since the kit may be killed, and checked after them.
    """
    cache, key = private_cache(COMPILED), digest(["outputs", str(folder)]) + NOTE_SUFFIX

    def noted() -> set[Mention]:
        return {(option, pattern) for option, pattern in json.loads((cache and cache.read(key)) or "[]")}

    def note(outputs: Iterable[Mention]) -> None:
        if cache:
            cache.write(key, json.dumps(sorted(outputs)).encode())

    def is_there(mention: Mention) -> bool:
        return any(file.stat().st_size for file in named_files(folder, [mention]))

    absent = {each for each in named if not each[1].endswith(".py") and not is_there(each)}
    note(outputs := noted() | absent)
    try:
        yield outputs
    finally:
        note(filter(is_there, noted() | absent))


def _imports(file: Path) -> Iterator[tuple[int, list[str]]]:
    """The number of leading dots, and the parts of the name."""
    with contextlib.suppress(OSError, SyntaxError, ValueError, RecursionError):  # the run will say so
        with warnings.catch_warnings(action="ignore"):
            nodes = ast.walk(ast.parse(file.read_bytes()))
        for node in nodes:
            if isinstance(node, ast.Import):
                yield from ((0, alias.name.split(".")) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                package = node.module.split(".") if node.module else []
                yield from ((node.level, [*package, alias.name]) for alias in node.names)


def _stamp(file: str) -> tuple[int, ...] | None:
    try:
        status = os.stat(file)  # noqa: PTH116
    except OSError:
        return None
    facts = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return facts if stat.S_ISREG(status.st_mode) else None


def _content(file: str) -> str:
    with contextlib.suppress(OSError):
        if os.path.isfile(file):  # reading a pipe would wait for ever
            with Path(file).open("rb") as stream:
                return hashlib.file_digest(stream, "sha256").hexdigest()
    return ""
