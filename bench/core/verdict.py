"""The practical verdict and the system verdict, from a comparison, the mechanism and any doubts."""

from dataclasses import dataclass

BETTER = "idea better (significant)"
NO_DIFFERENCE = "no significant difference"
WORSE = "idea worse (significant)"
INVALID = "invalid"
FAILED = "failed"  # also the practical verdict of an experiment that wrote no report
DROPPED = "dropped"  # both verdicts of an idea that a screen gave up on


@dataclass(frozen=True)
class Verdict:
    practical: str  # helps, harms, neutral, inconclusive or invalid
    system: str  # worked, partial or failed


def direction(higher_is_better: bool) -> str:
    return f"{'higher' if higher_is_better else 'lower'} is better"


def judge(comparison: str, *, mechanism_confirmed: bool, doubted: bool, equivalent: bool) -> Verdict:
    """The verdict. It is `worked` only for a significant win with a confirmed mechanism and no doubts."""
    if comparison == INVALID:
        return Verdict("invalid", "failed")
    if comparison == BETTER:
        return Verdict("helps", "worked" if mechanism_confirmed and not doubted else "partial")
    system = "partial" if mechanism_confirmed else "failed"
    if comparison == WORSE:
        return Verdict("harms", system)
    return Verdict("neutral" if equivalent else "inconclusive", system)
