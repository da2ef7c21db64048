"""The rule behind `seeds=auto`: add seeds in rounds, and stop at the first significant look.

The thresholds sum to 0.05, so false verdicts stay within 5% wherever the rule stops. Each look is a
comparison with its threshold as `alpha`. Its `ci95` is then a repeated confidence interval: the
intervals of all three looks hold together at least 95% of the time, hence so does the last one seen,
and it excludes zero exactly when the look is significant. Settings must be frozen before the first look.
"""

# Seeds so far, and the largest p that is significant with them.
LOOKS: tuple[tuple[int, float], ...] = ((8, 0.008), (16, 0.017), (32, 0.025))
