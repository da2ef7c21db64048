"""The one rule for a table that can be read in two ways: a guess never decides a verdict."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bench.core.errors import InputError
from bench.core.warning import ResultWarning
from bench.data.tables.assembly import listed

_MOST_TRIED = 10  # doubts that are tried alone, besides all of them together


@dataclass(frozen=True)
class Doubt:
    """Runs that were read as they stand, but may be summaries, or may have failed."""

    code: str  # of the warning
    runs: frozenset[tuple[int, int]]  # each as its arm, 0 or 1, and its row in the file
    reason: str  # continues "Row 7 ..."
    remedy: str

    @property
    def drops_rows(self) -> bool:
        """Whether the other reading leaves the runs out. If not, it counts them as diverged."""
        return self.code == "possible_summary"

    @property
    def claim(self) -> str:
        rows = sorted({row for _, row in self.runs})
        return f"{f'Row {rows[0]}' if len(rows) == 1 else f'Each of rows {listed(rows, 8)}'} {self.reason}."


def assumptions(
    doubts: Sequence[Doubt], verdict_if: Callable[[Sequence[Doubt]], str], source: str
) -> list[ResultWarning]:
    """Stops where a doubt would change the verdict, and otherwise says what was assumed.

    Args:
        verdict_if: Gives the verdict on the assumption that the doubts passed to it are true.
    """
    if not doubts:
        return []
    as_read = verdict_if(())
    for true in dict.fromkeys([*((doubt,) for doubt in doubts[:_MOST_TRIED]), tuple(doubts)]):
        try:
            other = verdict_if(true)
        except InputError:  # too little is left to compare
            other = "none"
        if other != as_read:
            remedies = " ".join(dict.fromkeys(doubt.remedy for doubt in true[:3]))
            raise InputError(
                f"{source}: {' '.join(doubt.claim for doubt in true[:3])} The verdict depends on it: "
                f"{as_read} as the table stands, and otherwise {other}. {remedies}"
            )
    assumed = "It was read as it stands, and the verdict is the same either way."
    return [ResultWarning(doubt.code, f"{doubt.claim} {assumed} {doubt.remedy}") for doubt in doubts]
