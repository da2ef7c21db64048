"""The share of an idea's gain that is lost without one of its parts."""

from bench.core.record import Interval
from bench.stats.comparison import ALPHA
from bench.stats.luck import SeedValues

_DOUBLINGS, _HALVINGS = 40, 24


def share_of(lost: SeedValues, gained: SeedValues, alpha: float = ALPHA) -> tuple[float, Interval | None]:
    """The ratio of two mean paired differences, with its interval of level 1 - alpha.

    A share s is in the interval if the paired test cannot tell `lost - s * gained` from zero. That is
    Fieller's method, so the noise of both means counts, and so does what they have in common. There is no
    interval unless the gain itself is significant.

    >>> gained = SeedValues.of([2.0, 2.2, 1.8, 2.1, 1.9, 2.4, 1.6, 2.0])
    >>> share, interval = share_of(gained.scaled(0.25), gained)
    >>> share, [round(end, 4) for end in interval]
    (0.25, [0.25, 0.25])
    """
    share = float(lost.per_seed.sum() / gained.per_seed.sum()) + 0.0
    if not gained.differs(alpha):
        return share, None

    def is_inside(candidate: float) -> bool:
        return not (lost - gained.scaled(candidate)).differs(alpha)

    def end(step: float) -> float | None:
        steps = (step * 2**power for power in range(_DOUBLINGS))
        if (outside := next((share + each for each in steps if not is_inside(share + each)), None)) is None:
            return None
        inside = share
        for _ in range(_HALVINGS):
            middle = (inside + outside) / 2
            inside, outside = (middle, outside) if is_inside(middle) else (inside, middle)
        return inside

    low, high = end(-0.25), end(0.25)
    return share, None if low is None or high is None else (low, high)
