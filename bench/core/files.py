"""Paths that users give, and atomic writing of files."""

import os
import secrets
from pathlib import Path


def user_path(path: str | os.PathLike[str]) -> Path:
    """The path with `~` expanded. An unknown `~user` is kept, as in a shell, whereas pathlib raises."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def partial_for(path: Path) -> Path:
    """A hidden temporary name beside `path`, for a file that will soon be renamed or removed."""
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")


def write_whole(path: Path, content: bytes) -> None:
    partial = partial_for(path)
    try:
        with partial.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
