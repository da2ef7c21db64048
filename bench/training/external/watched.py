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
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from bench.core.errors import InputError
from bench.core.record import canonical
from bench.training.cache import COMPILED, NOTE_SUFFIX, private_cache
from bench.training.external.import_guard import package_of
from bench.training.external.template import Template, fill, keys_in

Mention: TypeAlias = tuple[str, str]  # the word before, and a pattern that may match files

_ANY = "\0"  # in place of a seed or a rate


class Watched:
    """Files as they were when the experiment began, or else when a run first read them.

    The former are in each run's key. The latter are stored with the run, which counts only while they match.
    """

    def __init__(self, root: Path, home: Path, files: Iterable[Path], ignored: Sequence[Path]):
        """Files are named from `root`, the arm's own tree. `home` is the user's working folder."""
        self._root, self._home, self._ignored = root, home, ignored
        self._stamps = {str(file): _stamp(str(file)) for file in files if not self._is_ignored(file)}
        self._contents = {file: _content(file) for file in self._stamps}
        self.digest = digest({self._name(file): each for file, each in self._contents.items() if each})
        self._hashed: dict[tuple[str, tuple[int, ...] | None], str] = {}
        self._read: dict[str, str] = {}

    def require_unchanged(self) -> None:
        for file, then in self._stamps.items():
            if (now := _stamp(file)) != then:
                if _content(file) != self._contents[file]:
                    raise _changed(self._name(file))
                self._stamps[file] = now

    def admit_run(self, read: Mapping[str, int], began: int) -> dict[str, str]:
        """Takes the times of modification that a run saw, and gives the fingerprints to store with it."""
        found = {}
        for file, modified in read.items():
            if file not in self._stamps and self._is_input(Path(file)) and (stamp := _stamp(file)):
                if stamp[2] != modified and stamp[3] >= began:  # a container may have its own at that path
                    raise _changed(self._name(file))
                found[self._name(file)] = self.fingerprint(file)
        self.admit(found)
        return found

    def admit(self, read: Mapping[str, str]) -> None:
        """All runs of an experiment must have read the same."""
        for name, fingerprint in read.items():
            if self._read.setdefault(name, fingerprint) != fingerprint:
                raise _changed(name)

    def holds(self, read: Mapping[str, str]) -> bool:
        """Whether what a stored run read is still the same."""
        kept = {name: then for name, then in read.items() if not self._is_ignored(self._root / name)}
        if any(self.fingerprint(str(self._root / name)) != then for name, then in kept.items()):
            return False
        self.admit(kept)
        return True

    def fingerprint(self, file: str) -> str:
        """An installed file stands for its whole package, so its date counts and not its content."""
        if (stamp := _stamp(file)) and package_of(file):
            return str(stamp[2])
        if (file, stamp) not in self._hashed:
            self._hashed[file, stamp] = _content(file)
        return self._hashed[file, stamp]

    def _is_ignored(self, file: Path) -> bool:
        return any(map(file.is_relative_to, self._ignored))

    def _is_input(self, file: Path) -> bool:
        """Compilers keep the code that they generate in hidden folders, or in the temporary one."""
        if self._is_ignored(file) or package_of(str(file)):
            return not self._is_ignored(file)
        near = (self._root, self._home, *self._home.parents)
        shared = next(filter(file.is_relative_to, near), file.parent)
        temporary = Path(tempfile.gettempdir()).resolve()
        is_scratch = file.is_relative_to(temporary) and temporary.is_relative_to(shared)
        is_hidden = any(part.startswith(".") for part in file.parent.relative_to(shared).parts)
        return not (is_hidden or (is_scratch and temporary != self._home))

    def _name(self, file: str) -> str:
        return file.removeprefix(f"{self._root}{os.sep}")


def _changed(name: str) -> InputError:
    return InputError(
        f"{name} changed while the runs were under way, so the latest does not count. Undo the edit, and the "
        "same command goes on. If the program itself writes that file, name it with --ignore."
    )


def digest(value: Any) -> str:
    return hashlib.sha256(canonical(value).encode()).hexdigest()


def mentions(template: Template, grid: Mapping[str, Sequence[Any]]) -> list[Mention]:
    """Each word and each part of one, as in --config=a.yaml, at each value of the grid."""
    found = []
    for before, word in itertools.pairwise(("", *template.words)):
        keys = keys_in(word)
        for values in itertools.product(*(grid.get(key, [_ANY]) for key in keys)):
            text = fill(word, dict(zip(keys, values, strict=True)))
            parts = [before, *re.split(r"[\s=,:@]+", text)]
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

    One that anything else has written since is an input again. The note is made before the runs, since the
    kit may be killed, and gets the files' dates after them.
    """
    cache, key = private_cache(COMPILED), digest(["dated outputs", str(folder)]) + NOTE_SUFFIX

    def noted() -> dict[Mention, str | None]:
        entries = json.loads((cache and cache.read(key)) or "[]")
        return {(option, pattern): left for (option, pattern), left in entries}

    def note(outputs: Mapping[Mention, str | None]) -> None:
        if cache:
            cache.write(key, json.dumps(list(outputs.items())).encode())

    def is_there(mention: Mention) -> bool:
        return any(file.stat().st_size for file in named_files(folder, [mention]))

    def dates(mention: Mention) -> str:
        return digest([file.stat().st_mtime_ns for file in sorted(named_files(folder, [mention]))])

    outputs = {each for each, left in noted().items() if left in (None, dates(each))}
    outputs |= {each for each in named if not each[1].endswith(".py") and not is_there(each)}
    note(dict.fromkeys(outputs))
    try:
        yield outputs
    finally:
        note({each: dates(each) for each in outputs.union(noted()) if is_there(each)})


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
