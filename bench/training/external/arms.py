"""The two kinds of external arm: a command, and a function that is called in this process."""

import contextlib
import glob
import inspect
import os
import shutil
import time
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

from bench.core.errors import InputError
from bench.core.text import label, listed, quoted, settings
from bench.core.types import Setting
from bench.training.external import watching
from bench.training.external.credentials import Secrets, is_secret_name
from bench.training.external.inputs import Inputs, digest
from bench.training.external.inside.paths import is_under
from bench.training.external.metrics import Series
from bench.training.external.processes import Outcome, Processes
from bench.training.external.reading import Reader, Sought, merged
from bench.training.external.replacements import Rewrite
from bench.training.external.repository import GIT_VARIABLES
from bench.training.external.snapshot import Snapshot
from bench.training.external.template import OUT, Template, fill
from bench.training.external.working_copy import WorkingCopy


@dataclass(frozen=True, eq=False, kw_only=True)
class CommandArm:
    name: str
    template: Template
    snapshot: Snapshot
    folder: str  # where it runs, from the snapshot's root
    inputs: Inputs
    rewrites: Mapping[str, Rewrite] = field(default_factory=dict)  # by the name of the file
    results: Sequence[str] = ()  # patterns of the files that hold its metrics
    shared: Sequence[Path] = ()
    code: watching.OwnCode = field(default_factory=watching.OwnCode)
    secrets: Secrets = field(default_factory=Secrets)
    # The files that only this arm has. A program may look for one without reading it.
    particular: Sequence[str] = ()

    def identity(self, read: Iterable[str]) -> str:
        """A fingerprint of the command and these files of its tree, the same in any clone or machine."""
        return digest([self.template.words, self._replaced, self.inputs.identity(read)])[:16]

    def key(self, values: Setting) -> str:
        """A hash of everything that is known about a run before it starts."""
        arguments = self.template.filled({OUT: "{out}", **values}, self.secrets.values)
        executable = shutil.which(arguments[0]) if os.sep not in arguments[0] else None
        executable = executable or (arguments[0] if Path(arguments[0]).is_absolute() else None)
        program = [arguments, executable and self.inputs.fingerprint(os.path.abspath(executable))]  # noqa: PTH100
        place = [str(self.snapshot.root), self.folder, list(map(str, self.shared)), self.particular]
        given = [sorted(values.items()), self._replaced, self.results, self.inputs.watched]
        return digest(["command", program, place, given])

    def shown(self, values: Setting) -> str:
        command = " ".join(map(quoted, self.template.filled({OUT: "{out}", **values})))
        return f"{command} with {settings(values)}" if self.rewrites else command

    def run(
        self,
        values: Setting,
        sought: Sought,
        timeout: float | None,
        processes: Processes,
        copy: WorkingCopy,
        variables: Mapping[str, str],
    ) -> Outcome:
        """Runs once in a copy of the arm's snapshot, which the caller restores."""
        folder, values = Path(copy.path_of(self.folder)), {OUT: str(copy.out), **values}
        arguments = [_moved(word, copy) for word in self.template.filled(values, self.secrets.values)]
        patterns = [
            _moved(fill(each, values | {OUT: glob.escape(str(values[OUT]))}), copy) for each in self.results
        ]
        copy.write({name: each.filled(values, self.secrets.values) for name, each in self.rewrites.items()})
        # A file of results from a run by hand must not pass for this run's.
        earlier = [file for pattern in patterns for file in copy.own_files(pattern, folder) if file.is_file()]
        for file in earlier:
            file.unlink(missing_ok=True)
        for name in copy.copied:  # now, since the user's data may change before a run first reads the copy
            self.inputs.fingerprint(name)
        guard = watching.install(copy, self.code)
        environment = _environment(folder, guard, variables)
        # Windows would look beside the base interpreter first, and so pass over a virtual environment.
        has_folder = Path(arguments[0]).name != arguments[0]
        if not (executable := shutil.which(folder / arguments[0] if has_folder else arguments[0])):
            hint = ". No shell reads the command, so write `env NAME=VALUE ...`" * ("=" in arguments[0])
            return Outcome(
                failure=f"could not start {self.template.words[0]!r}, which is no executable{hint}"
            )
        errors, output, files = (Reader(sought) for _ in range(3))
        command = copy.command([_moved(str(executable), copy), *arguments[1:]])
        outcome = processes.run(command, folder, environment, output, errors, timeout)
        if objection := watching.objection(guard, self.code, bool(outcome.failure)):
            raise InputError(self.secrets.scrubbed(f"{self.name} {objection}."))
        opened = watching.opened(copy)
        read = self.inputs.of_run(copy.names_read(opened.overwritten, earlier), opened)
        failure = outcome.failure or self._read_results(patterns, copy, folder, files)
        series, is_whole = ({}, True) if failure else merged([errors, output, files])
        log = self.secrets.scrubbed(outcome.log.replace(str(copy.root), str(self.snapshot.root)))
        return replace(
            outcome,
            series=self._without_secrets(series),
            is_whole=is_whole,
            failure=self.secrets.scrubbed(failure),
            log=log,
            read=read,
            read_back=sorted(filter(self.inputs.is_private, opened.read_back)),
        )

    @property
    def _replaced(self) -> list[Any]:
        return [[name, list(map(len, each.kept)), each.templates] for name, each in self.rewrites.items()]

    def _read_results(self, patterns: Sequence[str], copy: WorkingCopy, folder: Path, reader: Reader) -> str:
        """Reads each file of results, and returns why that failed, if it did."""
        for asked, pattern in zip(self.results, patterns, strict=True):
            files = [file for file in copy.own_files(pattern, folder) if file.is_file()]
            if len(files) != 1:
                names = listed([file.relative_to(file.parents[1]).as_posix() for file in files[:5]])
                names = names or "nothing in its working copy"
                return f"wrote {names} for --read {asked}, which must be one file"
            try:
                reader.read_file(files[0])
            except InputError as error:
                return f"wrote a file that cannot be read: {str(error).rstrip('.')}"
        return ""

    def _without_secrets(self, series: Mapping[str, Series]) -> dict[str, Series]:
        """The series without any whose name or value is a secret, and with secrets masked in their lines."""
        scrubbed = self.secrets.scrubbed
        if scrubbed(text := "\n".join(f"{name}\n{each.line}" for name, each in series.items())) == text:
            return dict(series)
        return {
            name: replace(each, line=scrubbed(each.line))
            for name, each in series.items()
            if scrubbed(name) == name
            and not is_secret_name(name)
            and scrubbed(last := f"{each.recent[-1]:.0f}") == last
        }


@dataclass(frozen=True, eq=False)
class FunctionArm:
    """An arm whose runs are not stored: it may read anything in this process, so an edit could be missed."""

    name: str
    function: Callable[..., Any]

    def identity(self, read: Iterable[str]) -> str:
        with contextlib.suppress(OSError, TypeError):  # that it has no source
            return digest([self.name, inspect.getsource(self.function)])[:16]
        return digest([self.name, label(self.function)])[:16]

    def key(self, values: Setting) -> str:
        return repr([id(self), sorted(values.items())])

    def shown(self, values: Setting) -> str:
        return f"{self.name}({settings(values)})"

    def run(self, values: Setting, sought: Sought) -> Outcome:
        """Calls the function. A bare number is the metric that selects, and a list is a metric's values."""
        began = time.perf_counter()
        try:
            returned = self.function(**values)
        except (Exception, SystemExit) as error:
            lines = traceback.format_exception(type(error), error, error.__traceback__.tb_next)  # type: ignore[union-attr]
            log = Secrets().scrubbed("".join(lines))
            return Outcome({}, time.perf_counter() - began, f"raised {type(error).__name__}", log)
        seconds, tally = time.perf_counter() - began, Reader(sought).tally
        by_name = returned if isinstance(returned, Mapping) else {sought.metrics[0].name: returned}
        for name, given in by_name.items():
            with contextlib.suppress(TypeError, ValueError, RuntimeError, OverflowError):  # not numbers
                is_series = isinstance(given, list) and any(
                    metric.name == name and metric.text != name for metric in sought.metrics
                )
                for value in given if is_series else [given]:
                    tally.add(str(name), float(value.item() if hasattr(value, "item") else value), "")
        return Outcome(tally.series, seconds)


ExternalArm: TypeAlias = CommandArm | FunctionArm


def _environment(folder: Path, guard: Path, variables: Mapping[str, str]) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if name not in GIT_VARIABLES}
    return inherited | {
        **variables,
        "PWD": str(folder),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(guard), os.environ.get("PYTHONPATH")])),
        "PYTHONDONTWRITEBYTECODE": "1",  # it would land beside the user's modules
        "UV_NO_SYNC": "1",  # or `uv run` would install the copy into the user's environment
    }


def _moved(word: str, copy: WorkingCopy) -> str:
    """Redirects an argument that is an absolute path in the user's tree to the working copy."""
    option, sign, path = word.rpartition("=")
    own = copy.snapshot
    if not Path(path).is_absolute() or is_under(path, str(copy.place)):
        return word
    # The path may reach the tree through a link, and leave it again through another.
    root = next((each for each in (Path(path), *Path(path).parents) if each.resolve() == own.root), None)
    name = root and Path(path).relative_to(root)
    if name is None or any(map(name.is_relative_to, own.environments)):
        return word
    return f"{option}{sign}{copy.root / name}{os.sep * path.endswith(os.sep)}"
