"""The verdict table: from a comparison, the mechanism and the doubts to the two verdict words."""

from dataclasses import dataclass

BETTER = "idea better (significant)"
NO_DIFFERENCE = "no significant difference"
WORSE = "idea worse (significant)"
INVALID = "invalid"
FAILED = "failed"  # also in place of a practical verdict, for a run that gave no report
DROPPED = "dropped"  # in place of both, for an idea that a screen gave up on


@dataclass(frozen=True)
class Verdict:
    practical: str  # helps, harms, neutral, inconclusive or invalid
    system: str  # worked, partial or failed


def direction(higher_is_better: bool) -> str:
    return f"{'higher' if higher_is_better else 'lower'} is better"


def judge(comparison: str, *, mechanism_confirmed: bool, doubted: bool, equivalent: bool) -> Verdict:
    """Only a significant win, with its mechanism confirmed and no doubt left, has `worked`."""
    if comparison == INVALID:
        return Verdict("invalid", "failed")
    if comparison == BETTER:
        return Verdict("helps", "worked" if mechanism_confirmed and not doubted else "partial")
    system = "partial" if mechanism_confirmed else "failed"
    if comparison == WORSE:
        return Verdict("harms", system)
    return Verdict("neutral" if equivalent else "inconclusive", system)
