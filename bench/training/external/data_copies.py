"""Real copies of a tree's data, for working copies that no overlay protects.

A program could overwrite the user's own file through a link, and only Python's writes can be intercepted.
"""

import contextlib
import ctypes
import errno
import os
import shutil
import stat
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bench.core.errors import InputError
from bench.training.external.inside.paths import is_link, is_under
from bench.training.external.snapshot import is_environment

USABLE = 0.9  # of the free space; the rest is left for what the runs write
_FICLONE = 0x40049409  # Linux's request for a copy-on-write clone


@dataclass
class DataLayout:
    """The folders, files and links that make up a copy of some data, by their paths in the working copy."""

    tree: str  # the user's
    root: str  # the working copy of that tree
    scratch: str  # the folder of all working copies, which is never copied
    shared: Sequence[str]
    folders: dict[str, str] = field(default_factory=dict)  # from each real folder to its copy
    files: dict[str, str] = field(default_factory=dict)  # from each copy to its real file
    links: dict[str, str] = field(default_factory=dict)

    def add(self, source: str, path: str) -> list[str]:
        """Plans a copy of `source` at `path`, following links out of the tree. Returns the new paths."""
        added, waiting = [], [(source, path)]
        while waiting:
            source, path = waiting.pop()
            real = os.path.realpath(source) if is_link(source) else source
            if real == self.scratch:
                continue
            added.append(path)
            if is_under(real, *self.shared) or not _needs_copy(real):
                self.links[path] = real
            elif real == self.tree or (real != source and is_under(real, self.tree)):
                self.links[path] = self.root + real[len(self.tree) :]
            elif real in self.folders:  # reached by a second link, or in a cycle
                self.links[path] = self.folders[real]
            elif os.path.isdir(real):
                self.folders[real] = path
                names = {each.name for each in Path(real).iterdir()}
                names |= {Path(each).name for each in self.shared if Path(each).parent == Path(real)}
                waiting += [(f"{real}{os.sep}{name}", f"{path}{os.sep}{name}") for name in names]
            else:
                self.files[path] = real
        return added


def copy_data(files: Mapping[str, str], place: Path) -> None:
    """Copies each real file to its path under `place`, as a clone where the file system can make one.

    Raises:
        InputError: The copies do not fit.
    """
    sizes = {}
    for path, source in files.items():
        with contextlib.suppress(FileNotFoundError):  # the user has removed it since
            if not _clone(source, path):
                sizes[path] = Path(source).stat().st_size
    if sizes and sum(sizes.values()) > USABLE * shutil.disk_usage(place).free:
        raise _no_room(files, sizes, place)
    for path, source in files.items():
        try:
            if path in sizes:
                shutil.copyfile(source, path)
            status = Path(source).stat()
            Path(path).chmod(stat.S_IMODE(status.st_mode))
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):  # a quota, or another job took the room
                raise _no_room(files, sizes, place) from None
            if error.errno != errno.ENOENT:
                raise


def _needs_copy(path: str) -> bool:
    """False for an environment, a device, a pipe, and anything unreadable or on a read-only file system."""
    if not (os.path.isfile(path) or os.path.isdir(path)) or not os.access(path, os.R_OK):
        return False
    is_read_only = sys.platform != "win32" and os.statvfs(path).f_flag & os.ST_RDONLY
    return not (is_read_only or (os.path.isdir(path) and is_environment(path)))


def _clone(source: str, path: str) -> bool:
    """Tries to make a copy-on-write clone, as APFS, Btrfs and XFS can, and returns whether that worked."""
    if sys.platform == "darwin":
        return not ctypes.CDLL(None).clonefile(os.fsencode(source), os.fsencode(path), 0)
    if sys.platform == "linux":
        import fcntl

        with contextlib.suppress(OSError), Path(source).open("rb") as old, Path(path).open("wb") as new:
            fcntl.ioctl(new, _FICLONE, old.fileno())
            return True
    return False


def _no_room(files: Mapping[str, str], sizes: Mapping[str, int], place: Path) -> InputError:
    largest = files[max(sizes, key=sizes.__getitem__, default=next(iter(files)))]
    megabytes = sum(sizes.values()) / 1e6
    return InputError(
        f"There is no room in {place.parent.parent} for a copy of your data ({megabytes:,.0f} MB; the "
        f"largest file is {largest}). No overlay protects it here, so each arm of each job needs its own "
        "copy. Set TMPDIR to a folder with more room, or name the data with --share: runs then use your own "
        "files, and can change them."
    )
