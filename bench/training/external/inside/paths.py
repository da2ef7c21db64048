"""Helpers for paths, fast enough to call for each of a library's thousand modules."""

from __future__ import annotations

import functools
import os

UNREAD = 1_000_000_000  # an access time so old that even a `relatime` mount updates it

_real_folder = functools.lru_cache(4096)(os.path.realpath)
_STANDARD = (os.path.dirname(os.__file__), os.path.dirname(os.path.realpath(os.__file__)))


def real(path: str) -> str:
    """The path with links resolved, like `realpath`, but with a cache for folders."""
    folder, name = os.path.split(path)
    if not os.path.isabs(path) or name in ("", ".", "..") or os.path.islink(path):
        return os.path.realpath(path)
    return os.path.join(_real_folder(folder), name)


def forget_folders() -> None:
    _real_folder.cache_clear()


def is_under(path: str, *folders: str) -> bool:
    return any((path + os.sep).startswith(folder.rstrip(os.sep) + os.sep) for folder in folders)


def is_standard(path: str) -> bool:
    return is_under(path, *_STANDARD) and not package_of(path)


def is_cache(path: str, home: str) -> bool:
    """Whether a file lies where libraries keep downloads, logins and compiled code, which all runs may share.

    The folders that it has in common with `home` do not count, since a project may lie in a hidden one.
    """
    folders, own = path.split(os.sep)[:-1], home.split(os.sep)
    rest = [name for at, name in enumerate(folders, 1) if folders[:at] != own[:at]]
    is_hidden = any(name.startswith((".", "torchinductor")) for name in (*rest, os.path.basename(path)))
    return is_hidden or any("cache" in name.lower() for name in rest)


def is_link(path: str) -> bool:
    """Whether a path is a symbolic link, or a junction on Windows."""
    try:
        return bool(os.readlink(path))
    except (OSError, ValueError):
        return False


def link(target: str, path: str) -> None:
    """Links `path` to `target`. Without the privilege for that, Windows gets a junction or a hard link."""
    try:
        os.symlink(target, path, os.path.isdir(os.path.join(os.path.dirname(path), target)))
    except OSError as error:
        if getattr(error, "winerror", None) != 1314:
            raise
        target = os.path.join(os.path.dirname(path), target)
        (__import__("_winapi").CreateJunction if os.path.isdir(target) else os.link)(target, path)


def package_of(path: str) -> str:
    """The installed package that a file belongs to, if any."""
    for folder in ("site-packages", "dist-packages"):
        inside = path.partition(os.sep + folder + os.sep)[2]
        if inside:
            return inside.partition(os.sep)[0]
    return ""
