"""`bench.Gate`: the commands of the gate, from their arguments to their results."""

import contextlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from bench.core import catalog
from bench.core.errors import InputError, require_number
from bench.core.record import Json
from bench.core.text import one_line
from bench.experiment.backends.programs.preparation import scratch_for
from bench.experiment.progress import ProgressLog
from bench.stats.comparison import ALPHA, check_settings
from bench.training.external import repository
from bench.training.external.credentials import Secrets
from bench.training.external.inputs import digest
from bench.training.external.runner import Launch
from bench.training.external.scratch import making_copies
from bench.workflows.gate import closing, measuring, submission
from bench.workflows.gate.folder import LedgerFolder
from bench.workflows.gate.ledger import Rules, differences
from bench.workflows.gate.programs import ProgramSubject
from bench.workflows.gate.results import Answer, Closed, Log
from bench.workflows.gate.subject import Subject
from bench.workflows.gate.versions import located
from bench.workflows.gate.workspace import Workspace

PathLike: TypeAlias = str | os.PathLike[str]


class Gate:
    """Keeps or discards each edit of a search, so that at most `alpha` of the keeps are expected to be false.

    The best program so far is the *incumbent*. The gate's state is a ledger on disk, which `pairedbench gate`
    uses too. It never changes the working tree.

    Args:
        ledger: The ledger's folder. By default it lies inside `.git`, or else under `~/.local/state`.
        progress: Whether to show progress. By default it shows in a terminal or a notebook.
    """

    NoEdit = submission.NoEdit

    def __init__(self, ledger: PathLike | None = None, *, progress: bool | None = None):
        self._folder, self._progress = LedgerFolder(ledger), progress
        # Only the command line sets this, since a launcher needs Hydra.
        self.launcher: Callable[[Sequence[str]], Launch] | None = None

    @property
    def path(self) -> Path:
        """The ledger's folder."""
        return self._folder.path

    def init(
        self,
        command: str | None = None,
        *,
        against: str | None = None,
        new_data: bool = False,
        **options: Any,
    ) -> "Gate":
        """Starts a search, with the working tree or the revision `against` as its first incumbent.

        Args:
            command: The program's command, as for `bench.run_external`. For a JAX idea, give
                `idea="mine.py"` instead.
            against: The git revision to take as the first incumbent.
            new_data: Whether to accept that the data at `against` differs from the working tree's. All runs
                use the working tree's data.
            **options: Further arguments of `bench.run_external`, or for a JAX idea of `bench.run`. The gate
                adds `alpha`, the bound on the expected share of false keeps (0.05 by default); `protect`,
                the paths that no kept edit may change; and `editable`, the paths that belong to an edit
                although they are neither code nor configuration.

        Returns:
            This gate.

        Raises:
            InputError: A search exists already, or the incumbent fails or ignores its seed.
        """
        self._folder.require_free()
        self._begin(*self._rules(command, **options), against, new_data)
        return self

    def try_edit(
        self,
        note: str = "",
        *,
        margin: float = 0.0,
        lr: float | None = None,
        files: Mapping[PathLike, str] | None = None,
        timeout: float | None = None,
        retry: bool = False,
        new_data: bool = False,
    ) -> Answer:
        """Judges the working tree against the incumbent, whose place it takes if it is kept.

        Args:
            note: What the edit does, for the log.
            margin: How much worse the candidate may be and still be kept, in the metric's own units.
            lr: The candidate's learning rate. By default it inherits the incumbent's.
            files: New contents of files, by path. The candidate is then the incumbent with these files, and
                the working tree's edits do not count.
            timeout: The seconds after which a run counts as hung.
            retry: Whether to run an edit again whose stored answer is a crash.
            new_data: Whether to accept that the data has changed, and to run the incumbent on it anew.

        Returns:
            The answer, whose `decision` is "keep", "discard" or "crash", with its `reason` and `change`.

        Raises:
            Gate.NoEdit: The candidate is the incumbent.
            InputError: The data has changed, or the ledger is damaged.
        """
        require_number("margin", margin, zero=True)
        for name, value in (("lr", lr), ("timeout, in seconds,", timeout)):
            if value is not None:
                require_number(name, value)
        texts = {self._name(path): text for path, text in (files or {}).items()}
        ledger, note = self._folder.read(), Secrets().scrubbed(str(note))
        asked = submission.Asked(note, float(margin), lr and float(lr), timeout, retry, len(ledger.keeps))
        with self._at_work(ledger.rules) as work:
            present = work.present_candidate  # before any wait, during which the tree may change
            with self._folder.locked(work.log.announce):
                candidate = work.incumbent_with(texts) if texts else present
                before = self._folder.ledger
                is_barred = differences(before.incumbent.protected, candidate.protected)
                change = "" if is_barred else measuring.refreshed(work, new_data)
                attempt, is_stored = submission.tried(work, candidate, asked)
                answer = Answer.of(after := self._folder.ledger, attempt, is_stored)
        return answer.replace(runs=after.runs - before.runs, notes=[*filter(None, [change]), *answer.notes])

    def log(self) -> Log:
        """The search so far. Reading it runs nothing, and does not wait for a try."""
        return Log(self._folder.read())

    def close(self, *, new_data: bool = False) -> Closed:
        """Runs the last incumbent against the first, tuned and on new seeds. The search may go on afterwards.

        Args:
            new_data: Whether to accept that the data has changed, and to run both arms on it.

        Returns:
            The closed search, whose `report` is an ordinary `Report`.

        Raises:
            InputError: Nothing has been kept, or the data has changed and `new_data` does not accept that.
        """
        with self._at_work(self._folder.read().rules) as work, self._folder.locked(work.log.announce):
            if change := measuring.refreshed(work, new_data):
                work.log.announce(change)
            return Closed(*closing.closed(work, self._progress), Log(self._folder.ledger))

    def replay(
        self, revisions: str, command: str | None = None, *, new_data: bool = False, **options: Any
    ) -> "Gate":
        """Judges each commit of a finished search against the one before it.

        Without `command` and `options`, it takes those of this gate, whose own ledger stays as it is.

        Args:
            revisions: A range of commits, such as `main..HEAD`.
            command: The program's command, as for `init`.
            new_data: Whether to accept that the data has changed. All runs use the working tree's data.
            **options: Further options, as for `init`.

        Returns:
            The replay's own gate. Its `log` says which commits are shown to help, and its `close` measures
            their total gain.
        """
        first, dots, last = revisions.partition("..")
        if (root := self._folder.repository) is None:
            raise InputError(f"{self._folder.root} is in no git repository, so it has no commits to replay.")
        if not (first and dots) or last.startswith("."):
            raise InputError(f"Give the commits as a range, such as main..HEAD, not {revisions!r}.")
        if not (commits := repository.commits_between(root, first, last or "HEAD")):
            raise InputError(f"There are no commits in {revisions}.")
        if command or options:
            rules, subject = self._rules(command, **options)
        elif self._folder.is_taken:
            rules, subject = self._folder.read().rules, None
        else:
            raise InputError("Say what to run, as for `init`: --command with --score, or --idea.")
        name = f"pairedbench-replay-{digest([rules, commits])[:12]}"
        gate = Gate(repository.own_folder(root) / name, progress=self._progress)
        gate.launcher, folder = self.launcher, gate._folder
        if not folder.is_taken:
            gate._begin(rules, subject, f"{commits[0][0]}^", new_data)
        with gate._at_work(rules) as work, folder.locked(work.log.announce):
            measuring.refreshed(work, new_data)
            candidates = [replace(work.candidate(commit), commit=commit) for commit, _ in commits]
            checked = [] if new_data else [work.candidate(f"{commits[0][0]}^"), *candidates]
            measuring.require_same_data(folder.ledger, checked)
            for at in range(sum(bool(each.decision) for each in folder.ledger.tries), len(commits)):
                asked = submission.Asked(Secrets().scrubbed(commits[at][1]))
                attempt, _ = submission.tried(work, candidates[at], asked)
                work.log.announce(f"{attempt.commit[:7]} {attempt.decision}: {one_line(attempt.note, 60)}")
                measuring.require_same_data(folder.ledger, checked)  # this commit may read more
        return gate

    @staticmethod
    def guide() -> str:
        """A page of instructions for a coding agent."""
        return (catalog.folder_of("bench") / "gate_guide.md").read_text(encoding="utf-8")

    def _rules(
        self,
        command: str | None,
        alpha: float = ALPHA,
        protect: Iterable[PathLike] = (),
        editable: Iterable[PathLike] = (),
        launcher: Sequence[str] = (),
        out: PathLike | None = None,
        **options: Any,
    ) -> tuple[Rules, Subject]:
        """The rules to store, and the subject as it was given, whose command may hold secrets."""
        check_settings(alpha, None, None)
        if (command is None) == (options.get("idea") is None):
            raise InputError("Give either a program with --command, or a JAX idea's file with --idea.")
        paths = {"protect": _relative(protect), "editable": _relative(editable)}
        for option, path in ((option, path) for option, own in paths.items() for path in own):
            if not located(path).exists():
                raise InputError(f"Cannot take {path} for --{option}: there is no such file or folder.")
        given = _as_json(
            options | {"command": command} if command is not None else self._for_an_idea(options)
        )
        folder = Path.cwd().resolve().relative_to(self._folder.root).as_posix()
        rules = Rules(
            kind="idea" if command is None else "program",
            options=given,
            launcher=list(launcher),
            out=os.fspath(out) if out else None,
            folder=folder,
            alpha=float(alpha),
            **paths,
        )
        subject = self._subject(rules)
        return rules.replace(options=subject.stored(given)), subject

    def _for_an_idea(self, options: Json) -> Json:
        """The options with each name as a mapping, and relative paths that hold in any copy of the tree."""
        options = {"track": "dynamics"} | options
        for key in ("idea", "baseline", "track"):
            entry = (
                {"name": os.fspath(given)}
                if isinstance(given := options.get(key), str | os.PathLike)
                else given
            )
            name = os.fspath(entry.get("name", "")) if isinstance(entry, Mapping) else ""
            if key == "idea" and catalog.is_file_name(name):
                self._name(catalog.find("idea", name))
            if catalog.is_file_name(name) and located(name).is_relative_to(self._folder.root):
                entry = {**entry, "name": _relative(name)[0]}  # type: ignore[dict-item]
            options |= {} if entry is None else {key: entry}
        return options

    def _begin(self, rules: Rules, subject: Subject | None, against: str | None, new_data: bool) -> None:
        if against and self._folder.repository is None:
            raise InputError(
                f"{self._folder.root} is in no git repository, so it has no revision {against!r}."
            )
        with self._at_work(rules, subject) as work:
            ledger = measuring.first_ledger(work, first := work.candidate(against))
            measuring.require_same_data(ledger, [] if new_data else [first])
            self._folder.create(ledger, work.present.objects)

    def _subject(self, rules: Rules) -> Subject:
        if rules.kind == "idea":
            from bench.workflows.gate.ideas import IdeaSubject  # with it comes JAX

            return IdeaSubject(rules.options)
        if rules.launcher and not self.launcher:
            raise InputError(
                "This gate sends its runs to a launcher, which only `pairedbench gate` can start."
            )
        return ProgramSubject(
            rules.options, self.launcher(rules.launcher) if self.launcher and rules.launcher else None
        )

    @contextlib.contextmanager
    def _at_work(self, rules: Rules, subject: Subject | None = None) -> Iterator[Workspace]:
        """Goes to the folder in which the search began, and freezes the tree."""
        if not (home := self._folder.root / rules.folder).is_dir():
            raise InputError(f"The search runs in {home}, which is gone.")
        with contextlib.chdir(home), scratch_for(bool(rules.launcher)) as scratch:
            subject = subject or self._subject(rules)
            with making_copies(scratch.parent):
                present = subject.freeze(scratch, self._folder.repository, self._folder.path)
            yield Workspace(self._folder, rules, subject, present, ProgressLog(self._progress))

    def _name(self, path: PathLike) -> str:
        if not (file := located(os.fspath(path))).is_relative_to(self._folder.root):
            raise InputError(
                f"{os.fspath(path)} lies outside {self._folder.root}, the tree that the gate keeps."
            )
        return file.relative_to(self._folder.root).as_posix()


def _relative(given: PathLike | Iterable[PathLike]) -> list[str]:
    """Paths from the working folder, so that they hold in any copy of the tree."""
    paths = [given] if isinstance(given, str | os.PathLike) else given
    return [Path(os.path.relpath(located(os.fspath(path)))).as_posix() for path in paths]


def _as_json(options: Json) -> Json:
    try:
        return json.loads(json.dumps(options, default=os.fspath, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"A ledger outlives this process, so the gate takes only files, names and numbers: {error}."
        ) from None
