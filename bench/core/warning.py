"""A reason to distrust a result."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field, with_config

ABOUT_THE_CAUSE = (
    "no_ablation",
    "signature_not_specific",
    "mechanism_not_needed",
    "small_share",
    "other_cause",
)
SAMPLED_DATA = "sampled_data"  # the one doubt that any verdict can have, and not only a win


@with_config(extra="ignore")
@dataclass(frozen=True)
class ResultWarning:
    """One entry of `warnings`, in a report of any kind.

    Attributes:
        undermines_win: It could explain a win. Where the idea wins, it is then among the `doubts` too.
    """

    code: str
    message: str
    undermines_win: Annotated[bool, Field(exclude=True)] = field(default=False, compare=False)

    def to_dict(self) -> dict[str, str]:
        return {"code": self.code, "message": self.message}


def against_the_win(doubts: Iterable[ResultWarning]) -> list[ResultWarning]:
    """The doubts that question a win itself. The others only question why it came about."""
    return [doubt for doubt in doubts if doubt.code not in ABOUT_THE_CAUSE]


def codes_of(warnings: Iterable[ResultWarning]) -> list[str]:
    """The distinct codes of the warnings, in order."""
    return list(dict.fromkeys(warning.code for warning in warnings))
