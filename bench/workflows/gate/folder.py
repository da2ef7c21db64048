"""The folder that holds a ledger and its files' contents, where neither git nor a crash can harm it."""

import contextlib
import hashlib
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import filelock

from bench.core.errors import InputError
from bench.core.files import partial_for, user_path
from bench.core.record import dumps
from bench.core.text import plain
from bench.report import files
from bench.training.external import repository
from bench.training.external.inputs import digest
from bench.workflows.gate.ledger import GATE_VERSION, File, Ledger

LEDGER, OBJECTS = "ledger.json", "objects"
_NAME = "pairedbench-gate"


class LedgerFolder:
    ledger: Ledger  # as it was last read or written

    def __init__(self, given: str | os.PathLike[str] | None = None):
        """The default folder is inside `.git`, or without a repository under `XDG_STATE_HOME`."""
        home = Path.cwd().resolve()
        self.repository = repository.root_of(home)
        self.root = self.repository or home  # of the tree that is searched
        # A search that began outside git goes on after `git init`.
        begun = next((each for each in (home, *home.parents) if _outside_git(each).is_dir()), None)
        if given is not None:
            self.path = user_path(given).resolve()
        elif begun and begun.is_relative_to(self.repository or begun):
            self.path, self.root = _outside_git(begun), begun
            self.repository = self.repository if self.repository == self.root else None
        else:
            self.path = repository.own_folder(self.root) / _NAME if self.repository else _outside_git(home)

    @property
    def is_taken(self) -> bool:
        return os.path.lexists(self.path) and not (self.path.is_dir() and not any(self.path.iterdir()))

    def require_free(self) -> None:
        if self.is_taken:
            raise InputError(
                f"{plain(self.path)} exists already, and a new search would forget what an earlier one has "
                "spent. Go on with `pairedbench gate try`, move that folder away, or give another --ledger."
            )
        files.require_writable(self.path.parent)

    def create(self, ledger: Ledger, objects: Path) -> None:
        """Creates the folder whole or not at all, so an `init` that was killed leaves no damaged ledger."""
        partial = LedgerFolder(partial_for(self.path))
        try:
            with files.writing(self.path):
                partial.path.mkdir(mode=0o700, parents=True)  # sources may hold secrets
                files.write_files(partial.path, {".gitignore": "*\n"})
                partial.store(objects, ledger.first.values())
                partial.write(ledger)
                self.require_free()
                partial.path.rename(self.path)
        finally:
            shutil.rmtree(partial.path, ignore_errors=True)
        self.ledger = ledger

    def read(self) -> Ledger:
        if not self.is_taken:
            raise InputError(
                f"There is no gate in {plain(self.path)}. Start one with `pairedbench gate init`."
            )
        path = self.path / LEDGER
        try:
            content = files.read_versioned(path, "gate_version", GATE_VERSION)
            if content.pop("checksum", None) != digest(content):
                raise InputError(f"{plain(path)} is damaged: its content does not match its checksum.")
            self.ledger = Ledger.parse(content, plain(path))
        except InputError as error:
            raise self._unusable(str(error)) from None
        return self.ledger

    def write(self, ledger: Ledger) -> None:
        content = ledger.to_dict()
        files.write_files(self.path, {LEDGER: dumps(content | {"checksum": digest(content)})})
        self.ledger = ledger

    @contextlib.contextmanager
    def locked(self, say: Callable[[str], None]) -> Iterator[None]:
        """Waits until no other command uses the gate, and reads the ledger. A kill frees the lock."""
        lock = filelock.FileLock(self.path / "lock")
        with files.writing(self.path):
            try:
                lock.acquire(timeout=0)
            except filelock.Timeout:
                say("Another command is using this gate. Waiting for it to end.")
                lock.acquire()
        try:
            self.read()
            yield
        finally:
            lock.release()

    def store(self, objects: Path, wanted: Iterable[File | None]) -> None:
        """Copies the contents of these files from a snapshot's objects into the ledger's folder."""
        names = {file.digest for file in wanted if file and not (self.path / OBJECTS / file.digest).exists()}
        files.write_files(self.path / OBJECTS, {name: (objects / name).read_bytes() for name in names})

    def content(self, name: str, file: File) -> bytes:
        with contextlib.suppress(OSError):
            content = (self.path / OBJECTS / file.digest).read_bytes()
            if hashlib.sha256(content).hexdigest() == file.digest:
                return content
        raise self._unusable(f"The gate's copy of {plain(name)} is missing or damaged.")

    def _unusable(self, cause: str) -> InputError:
        return InputError(
            f"{cause} The ledger cannot be used as it is. Restore {plain(self.path)} from a copy, or move it "
            "away to start a new search."
        )


def _outside_git(root: Path) -> Path:
    """The ledger's place for a tree without git. Inside the tree, a later `git clean -x` would remove it."""
    state = user_path(os.environ.get("XDG_STATE_HOME") or "~/.local/state").resolve()
    return state / _NAME / digest(str(root))[:16]
