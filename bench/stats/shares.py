"""The share of an idea's gain that is lost without one of its parts."""

from bench.core.record import Interval
from bench.stats import signflip
from bench.stats.comparison import ALPHA
from bench.stats.signflip import Floats

_DOUBLINGS, _HALVINGS = 40, 24


def share_of(lost: Floats, gained: Floats, alpha: float = ALPHA) -> tuple[float, Interval | None]:
    """The ratio of two mean paired differences, with its interval of level 1 - alpha.

    A share s is in the interval if the sign-flip test cannot tell `lost - s * gained` from zero. That is
    Fieller's method, so the noise of both means counts, and so does what they have in common. There is no
    interval unless the gain itself is significant.

    >>> import numpy as np
    >>> gained = np.array([2.0, 2.2, 1.8, 2.1, 1.9, 2.4, 1.6, 2.0])
    >>> share, interval = share_of(gained / 4, gained)
    >>> share, [round(end, 4) for end in interval]
    (0.25, [0.25, 0.25])
    """
    share = float(lost.sum() / gained.sum()) + 0.0
    if signflip.p_value(gained) > alpha:
        return share, None

    def is_inside(candidate: float) -> bool:
        return signflip.p_value(lost - candidate * gained) > alpha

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
