"""The two kinds of external arm: a command, and a function that is called in this process."""

import contextlib
import inspect
import json
import os
import shutil
import tempfile
import time
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

from bench.core.errors import InputError
from bench.core.text import label, quoted, settings
from bench.core.types import Setting
from bench.training.external import import_guard
from bench.training.external.processes import Outcome, Processes
from bench.training.external.repository import GIT_VARIABLES
from bench.training.external.template import Template
from bench.training.external.watched import Watched, digest


@dataclass(frozen=True)
class ImportGuard:
    """The kit's side of `import_guard.py`."""

    tree: Path  # the user's
    own: Path  # the one that the arm must run
    changed: Sequence[str] = ()
    modules: Mapping[str, str] = field(default_factory=dict)
    must_load: bool = False

    @contextlib.contextmanager
    def installed(self) -> Iterator[Path]:
        """A folder for one run, to go first on its PYTHONPATH."""
        with tempfile.TemporaryDirectory(prefix="pairedbench-", ignore_cleanup_errors=True) as folder:
            shutil.copyfile(import_guard.__file__, Path(folder, "sitecustomize.py"))
            facts = {"tree": str(self.tree), "own": str(self.own)}
            text = json.dumps({**facts, "changed": self.changed, "modules": self.modules})
            Path(folder, import_guard.FACTS).write_text(text, encoding="utf-8")
            yield Path(folder)

    def objection(self, folder: Path, outcome: Outcome) -> str:
        if (refused := folder / import_guard.REFUSED).exists():
            return refused.read_text(encoding="utf-8")
        if self.must_load and not outcome.failure and not (folder / import_guard.OPENED).exists():
            return (
                "its imports cannot be checked, since no Python in it heeds PYTHONPATH. Leave out -I, -E "
                "and -S, and let a wrapper add to that variable and not replace it"
            )
        return ""

    @staticmethod
    def read_by_run(folder: Path) -> dict[str, int]:
        """The files that it read and did not write, each with its time of modification then."""
        opened = []
        with contextlib.suppress(OSError):  # no Python took the guard
            opened = (folder / import_guard.OPENED).read_bytes().split(b"\n")[:-1]
        entries = list(map(json.loads, opened))
        written = {file for file, modified in entries if modified is None}
        return {file: modified for file, modified in reversed(entries) if file not in written}


@dataclass(frozen=True, eq=False)
class CommandArm:
    name: str
    template: Template  # as the user gave it
    home: Path  # the user's working folder
    watched: Watched
    folder: Path  # where it runs: `home`, or its twin in a copy of a revision
    guard: ImportGuard
    moved: Mapping[str, str] = field(default_factory=dict)  # the words that must be spelled otherwise there

    @property
    def identity(self) -> str:
        """The same in any clone, on any machine."""
        return digest([self.template.words, self.watched.digest])[:16]

    def key(self, values: Setting) -> str:
        arguments = self.template.filled(values)
        # One with a folder in its name is among the watched files.
        found = None if os.sep in arguments[0] else shutil.which(arguments[0])
        executable = found and [found, self.watched.fingerprint(found)]
        return digest(["command", arguments, executable, str(self.home), self.watched.digest])

    def shown(self, values: Setting) -> str:
        return " ".join(map(quoted, self.template.filled(values)))

    def run(
        self,
        values: Setting,
        wanted: Collection[str],
        timeout: float | None,
        processes: Processes,
        variables: Mapping[str, str],
    ) -> Outcome:
        # Python takes bytecode for fresh after an edit of the same size within the same second.
        environment = {**os.environ, **variables, "PYTHONDONTWRITEBYTECODE": "1", "PWD": str(self.folder)}
        if self.guard.own != self.guard.tree:
            environment = {name: value for name, value in environment.items() if name not in GIT_VARIABLES}
            environment["UV_NO_SYNC"] = "1"  # or `uv run` would install the copy into the user's environment
        arguments = Template(tuple(self.moved.get(word, word) for word in self.template.words)).filled(values)
        with self.guard.installed() as guard:
            paths = filter(None, [str(guard), environment.get("PYTHONPATH")])
            environment["PYTHONPATH"], began = os.pathsep.join(paths), time.time_ns()
            outcome = processes.run(arguments, self.folder, environment, wanted, timeout)
            if objection := self.guard.objection(guard, outcome):
                raise InputError(f"{self.name} may not be running its own code: {objection}.")
            read = self.guard.read_by_run(guard)
        self.watched.require_unchanged()
        return replace(outcome, read=self.watched.admit_run(read, began))


@dataclass(frozen=True, eq=False)
class FunctionArm:
    """Its runs are not stored: it may read anything in this process, so an edit could not be told."""

    name: str
    function: Callable[..., Any]

    @property
    def identity(self) -> str:
        with contextlib.suppress(OSError, TypeError):  # that it has no source
            return digest([self.name, inspect.getsource(self.function)])[:16]
        return digest([self.name, label(self.function)])[:16]

    def key(self, values: Setting) -> str:
        return repr([id(self), sorted(values.items())])

    def shown(self, values: Setting) -> str:
        return f"{self.name}({settings(values)})"

    def run(self, values: Setting, unnamed: str) -> Outcome:
        """A bare number is the figure `unnamed`."""
        began = time.perf_counter()
        try:
            returned = self.function(**values)
        except (Exception, SystemExit) as error:
            lines = traceback.format_exception(type(error), error, error.__traceback__.tb_next)  # type: ignore[union-attr]
            return Outcome({}, time.perf_counter() - began, f"raised {type(error).__name__}", "".join(lines))
        figures = {}
        for name, value in returned.items() if isinstance(returned, Mapping) else [(unnamed, returned)]:
            with contextlib.suppress(TypeError, ValueError, RuntimeError, OverflowError):  # not one number
                figures[str(name)] = float(value.item() if hasattr(value, "item") else value)
        return Outcome(figures, time.perf_counter() - began)


ExternalArm: TypeAlias = CommandArm | FunctionArm
