"""Copy on write: a link in the working copy is replaced by a copy before Python writes through it."""

from __future__ import annotations

import contextlib
import os
import stat

from .paths import forget_folders, is_link, is_under, link

# What becomes of the path's last part, if that is a link.
LEFT, EMPTIED, COPIED = "left", "emptied", "copied"


def detach(path: str, place: str, shared: list[str], last: str) -> None:
    """Makes a path under `place` the run's own, so that writing there changes nothing outside.

    Each linked folder on the way becomes a folder of links.
    """
    current, parts = place, path[len(place) + 1 :].split(os.sep)
    for at, part in enumerate(parts, 1):
        current = os.path.join(current, part)
        if (at == len(parts) and last == LEFT) or not _is_borrowed(current):
            continue
        target = os.path.realpath(current)
        if is_under(target, *shared):
            return
        if is_link(current) and target != current and is_under(target, place):
            detach(os.path.join(target, *parts[at:]), place, shared, last)
            return
        with contextlib.suppress(OSError):  # another process of the run was quicker
            _replace(current, target, keeps=last == COPIED)
        forget_folders()


def _is_borrowed(path: str) -> bool:
    return is_link(path) or (os.name == "nt" and os.path.isfile(path) and os.stat(path).st_nlink > 1)


def _replace(path: str, target: str, keeps: bool) -> None:
    import shutil

    fresh = f"{path}.{os.getpid()}.partial"
    if os.path.isdir(target):
        os.mkdir(fresh)
        for name in os.listdir(target):
            link(os.path.join(target, name), os.path.join(fresh, name))
        os.unlink(path)
    elif os.path.isfile(target):
        shutil.copyfile(target, fresh) if keeps else open(fresh, "wb").close()
        os.chmod(fresh, stat.S_IMODE(os.stat(target).st_mode))
    else:  # a device, a pipe, or nothing yet
        return
    os.replace(fresh, path)
