"""Notices changes under the paths that `--share` names.

What a run reads there is not recorded, so all their files count as one input, by sizes and dates.
"""

import contextlib
import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeAlias

from bench.training.external.inside.paths import is_under
from bench.training.external.snapshot import files_under
from bench.workflows.gate.versions import located

SHARED = "what --share names"  # the input's name in a ledger

Stamps: TypeAlias = Mapping[str, tuple[int, int, int]]  # by file: size, modification time and change time


def stamps_under(shared: Iterable[str], ignored: Iterable[str]) -> Stamps:
    """The stamp of each shared file. Empty files are left out, since every run touches a download's lock."""
    stamps, skipped = {}, [str(located(path)) for path in ignored]
    for file in (file for path in shared for file in files_under(str(located(path)))):
        with contextlib.suppress(OSError):
            if not is_under(file, *skipped) and (status := Path(file).stat()).st_size:
                stamps[file] = status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return stamps


def fingerprint_of(stamps: Stamps) -> str:
    return hashlib.sha256(repr(sorted(stamps.items())).encode()).hexdigest()


def with_additions(fingerprint: str, before: Stamps, after: Stamps) -> str:
    """The ledger's fingerprint after a try: brought up to date only if the try merely added files.

    After any other change it stays as it was, so that the next command checks the incumbent.
    """
    is_only_added = fingerprint_of(before) == fingerprint and before.items() <= after.items()
    return fingerprint_of(after) if is_only_added else fingerprint
