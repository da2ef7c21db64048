"""The folder in which one run at a time works. After each run it reports what was read, and is restored."""

import contextlib
import glob
import os
import shutil
import stat
import subprocess
import sys
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from bench.training.external.data_copies import DataLayout, copy_data
from bench.training.external.inside.paths import UNREAD, is_link, is_under, link
from bench.training.external.scratch import remove
from bench.training.external.snapshot import Snapshot

Stamp: TypeAlias = tuple[int, ...] | None

_OVERLAY = Path(__file__).with_name("overlay.py")


class WorkingCopy:
    """A copy of a snapshot's files and data. The folders above it hold links to the tree's neighbours.

    Making a copy for each run would take too long, so it is made once, and what a run changed is made again.
    Data that an overlay protects is linked instead of copied.
    """

    def __init__(self, snapshot: Snapshot, place: Path, shared: Sequence[Path], copies_data: bool = False):
        """Makes the copy.

        Args:
            snapshot: The tree to copy.
            place: A new folder, which will hold the copy.
            shared: The real paths that runs may write to.
            copies_data: Whether to copy the data that no overlay protects. Running a command needs that.
        """
        self.snapshot, self.place, self.out = snapshot, place, place / "out"
        self.root = self._twin(snapshot.root)
        self.shared = [os.path.realpath(path) for path in shared]
        place.mkdir()
        self._sees = self._times_of_access()
        self.covered = self._coverable()
        self.copied = [
            name for name, path in snapshot.data.items() if copies_data and not is_under(path, *self.covered)
        ]
        self._frozen = {self.path_of(name): each for name, each in snapshot.files.items()}
        self._names = {
            self.path_of(name): name for name in (*snapshot.files, *snapshot.data, *snapshot.aliases)
        }
        inner = {**snapshot.data, **snapshot.aliases, **snapshot.environments}
        self._links = {self.path_of(name): target for name, target in inner.items()}
        self._links |= {str(self._twin(path)): os.path.realpath(path) for path in shared}
        above = [self.root, *(folder for folder in self.root.parents if place in folder.parents)]
        self._folders = {str(self.out), *map(str, above), *map(self.path_of, snapshot.folders)}
        data = DataLayout(str(snapshot.root), str(self.root), str(place.parent), self.shared)
        for name in self.copied:
            del self._links[self.path_of(name)]
            self._names |= dict.fromkeys(data.add(snapshot.data[name], self.path_of(name)), name)
        self._data = data.files
        self._links |= data.links
        self._folders.update(data.folders.values())
        for folder in snapshot.root.parents:
            with contextlib.suppress(OSError):
                self._links |= {str(self._twin(each)): str(each) for each in folder.iterdir()}
        self._links = {
            path: target
            for path, target in self._links.items()
            if path not in self._folders and os.path.dirname(path) in self._folders
        }
        self._git = {str(self.root / ".git"): snapshot.git} if snapshot.git else {}
        self._stamps: dict[str, Stamp] = {}
        self.restore()

    def path_of(self, name: str) -> str:
        return os.path.normpath(os.path.join(self.root, name))

    def command(self, arguments: Sequence[str]) -> list[str]:
        """The command, wrapped in an overlay where one is available, so that it cannot change the tree."""
        return self._under_overlay(self.covered, arguments) if self.covered else list(arguments)

    def write(self, contents: Mapping[str, bytes]) -> None:
        for name, content in contents.items():
            remove(path := self.path_of(name))
            Path(path).write_bytes(content)
            Path(path).chmod(self.snapshot.files[name].mode)

    def own_files(self, pattern: str, folder: Path) -> list[Path]:
        """The files that match, and that lie in the copy itself and not behind one of its links."""
        matches = [folder / name for name in glob.glob(pattern, root_dir=folder, recursive=True)]
        return sorted(path for path in matches if is_under(os.path.realpath(path.parent), str(self.place)))

    def names_read(self, overwritten: Collection[str] = (), deleted: Collection[Path] = ()) -> set[str]:
        """The names of the files that the last run may have read, in any language.

        Access times show that. Where the file system keeps none, every name counts.

        Args:
            overwritten: Paths that the run emptied while they still looked unread.
            deleted: Paths that were gone before it began.
        """
        read, gone = set(), set(map(str, deleted))
        for path, name in self._names.items():
            status, is_seen = _status(path), self._sees[path in self._links]
            is_same = status and (_stamp(status) or ())[:2] == (self._stamps[path] or ())[:2]
            is_unread = path in overwritten or (status and is_same and status.st_atime_ns == UNREAD)
            if path not in gone and not (is_seen and is_unread):
                read.add(name)
        return read

    def restore(self) -> None:
        """Removes what a run added, makes again what it changed, and marks everything as unread."""
        known = {*self._frozen, *self._data, *self._links, *self._git, *self._folders}
        changed = [path for path in sorted(self._folders) if not self._is_intact(path)]
        for folder in changed:
            if is_link(folder) or not os.path.isdir(folder):
                remove(folder)
                os.mkdir(folder)
            Path(folder).chmod(0o755)
            for path in {os.path.join(folder, name) for name in os.listdir(folder)} - known:
                remove(path)
        for path in (*self._frozen, *self._links, *self._git):
            if not self._is_intact(path):
                self._make(path)
        self._restore_data()
        for folder in self._folders:
            os.utime(folder, ns=(UNREAD, UNREAD))  # so that a change shows, however coarse the clock
            self._stamps[folder] = _stamp(_status(folder))
        remove(self.place / "overlay")

    def _restore_data(self) -> None:
        """Copies the data files that a run changed. One that it only read is too large to copy again."""
        touched = [path for path in self._data if not self._is_intact(path)]
        changed = [
            path for path in touched if not (now := _stamp(_status(path))) or now != self._stamps.get(path)
        ]
        for path in changed:
            remove(path)
        copy_data({path: self._data[path] for path in changed}, self.place)
        for path in touched:
            if status := _status(path):
                os.utime(path, ns=(UNREAD, status.st_mtime_ns))
            self._stamps[path] = _stamp(_status(path))

    def _is_intact(self, path: str) -> bool:
        """Whether a path is unchanged and unread. A folder is unchanged if its own entries are the same."""
        if not (status := _status(path)) or _stamp(status) != self._stamps.get(path):
            return False
        return path not in self._names or not self._sees[path in self._links] or status.st_atime_ns == UNREAD

    def _make(self, path: str) -> None:
        remove(path)
        if frozen := self._frozen.get(path):
            shutil.copyfile(self.snapshot.objects / frozen.digest, path)
            Path(path).chmod(frozen.mode)
            os.utime(path, ns=(UNREAD, max(frozen.modified, UNREAD)))
        elif path in self._git:
            shutil.copytree(self._git[path], path)
        else:
            # Links to the tree's neighbours are optional, and on Windows some cannot be made.
            with contextlib.suppress(*[OSError] * (not is_under(path, str(self.root)))):
                link(self._links[path], path)
                if self._sees[True]:
                    os.utime(path, ns=(UNREAD, UNREAD), follow_symlinks=False)
        self._stamps[path] = _stamp(_status(path))

    def _twin(self, path: Path) -> Path:
        return self.place.joinpath("tree", *path.parts[1:])

    def _times_of_access(self) -> tuple[bool, bool]:
        """Tests whether reading updates the access time of a file here, and that of a link to it."""
        file, alias = self.place / "probe", self.place / "probe link"
        file.touch()  # empty, as many an `__init__.py` is until it is edited
        os.utime(file, ns=(UNREAD, file.stat().st_mtime_ns))
        file.read_bytes()
        sees_files, sees_links = file.stat().st_atime_ns != UNREAD, False
        with contextlib.suppress(OSError, NotImplementedError):
            alias.symlink_to(file)
            os.utime(alias, ns=(UNREAD, UNREAD), follow_symlinks=False)
            alias.read_bytes()
            sees_links = alias.lstat().st_atime_ns != UNREAD
        return sees_files and os.name != "nt", sees_links  # NTFS may update them an hour late

    def _coverable(self) -> list[str]:
        """The tree and the folders that it links to, as far as this system lets an overlay cover them."""
        wanted = sorted({str(self.snapshot.root), *filter(os.path.isdir, self.snapshot.data.values())})
        wanted = [
            each
            for each in wanted
            if not is_under(str(self.place), each) and not is_under(each, *self.shared)
        ]
        wanted = [each for at, each in enumerate(wanted) if not is_under(each, *wanted[:at])]
        # An overlay has no way to let a single file be created through it.
        if sys.platform != "linux" or not all(map(os.path.exists, self.shared)):
            return []
        tried = subprocess.run(self._under_overlay(wanted, ()), stdin=subprocess.DEVNULL, capture_output=True)
        return [] if tried.returncode else [wanted[int(at)] for at in tried.stdout.split()]

    def _under_overlay(self, folders: Sequence[str], arguments: Sequence[str]) -> list[str]:
        (layers := self.place / "overlay").mkdir(exist_ok=True)
        start = [sys.executable, "-I", "-S", str(_OVERLAY), str(layers)]
        return [*start, *folders, "--", *self.shared, "--", *arguments]


def _status(path: str) -> os.stat_result | None:
    try:
        return os.stat(path, follow_symlinks=False)
    except OSError:
        return None


def _stamp(status: os.stat_result | None) -> Stamp:
    if status is None:
        return None
    return status.st_ino, stat.S_IFMT(status.st_mode), status.st_size, status.st_mtime_ns, status.st_ctime_ns
