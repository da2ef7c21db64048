"""The names of two arms, from what their commands or functions differ in."""

import difflib
import os
import re
from typing import Any

from bench.core.text import shortened
from bench.experiment.backends.programs.backend import Program
from bench.training.external.credentials import PLACEHOLDER
from bench.training.external.template import Template


def names_of(baseline: Program, idea: Program, against: str | None, name: str | None) -> tuple[str, str]:
    """The two arms' names. The baseline's never depends on the idea, so a board has one column for it."""
    if isinstance(baseline, str) and isinstance(idea, str):
        theirs, ours = (Template.parse(command).words for command in (baseline, idea))
        changes = difflib.SequenceMatcher(None, theirs, ours, autojunk=False).get_opcodes()
        added: list[str] = []
        for kind, _, _, begin, end in changes:
            has_flag = (
                kind == "replace" and re.fullmatch(r"-[\w-]+", ours[begin - 1]) and ours[begin][:1] != "-"
            )
            added += ours[begin - bool(has_flag) : end] if kind != "equal" else []
        added = [word for word in added if not PLACEHOLDER.search(word)]
        words = " ".join(os.path.basename(word).lstrip("-") for word in added)  # noqa: PTH119
        names = "baseline", shortened(words.strip(), 40) or ("working tree" if against else "idea")
    else:
        names = _name_of(baseline, "baseline"), _name_of(idea, "idea")
    chosen = str(name or names[1])
    return names[0], f"{chosen} (idea)" if chosen == names[0] else chosen


def _name_of(function: Any, role: str) -> str:
    name = getattr(getattr(function, "func", function), "__name__", "")
    return name if name.isidentifier() else role
