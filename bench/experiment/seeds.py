"""The paired seeds of an experiment, from a count, a list or `auto`."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from numbers import Integral

from bench.core.errors import InputError, require_count
from bench.stats.sequential import AUTO, FixedCount, StoppingRule

MOST_SEEDS = 10_000


def seeds_and_rule(given: object, kept: Container[int] = ()) -> tuple[Sequence[int], StoppingRule]:
    """A plan's source of seeds and its stopping rule. `kept` has the seeds that tuning uses."""
    if isinstance(given, str) and given == "auto":
        return range(MOST_SEEDS), AUTO
    seeds = paired_seeds(given, kept)
    return seeds, FixedCount(len(seeds))


def paired_seeds(given: object, kept: Container[int] = ()) -> tuple[int, ...]:
    if isinstance(given, Integral):
        require_count("seeds", given)
        if int(given) > MOST_SEEDS:
            raise InputError(
                f"seeds={given} is a count, and above {MOST_SEEDS}. For one seed, write [{given}]."
            )
        return tuple(range(int(given)))
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        raise InputError(f"seeds must be a count, a list such as [0,1,2], or auto, not {given!r}.")
    listed = [seed.item() if hasattr(seed, "item") else seed for seed in given]
    if not listed:
        raise InputError("The list of seeds is empty. Give a count, such as seeds=8.")
    for seed in listed:
        require_count("A seed", seed, least=0)
        if seed >= 2**32:
            raise InputError(f"A seed must be below 2**32, not {seed}.")
        if seed in kept:
            raise InputError(
                f"Seed {seed} is kept for tuning, so it cannot judge the result. Choose another."
            )
    if repeated := [seed for seed, count in Counter(listed).items() if count > 1]:
        raise InputError(
            f"Duplicate seeds: {', '.join(map(str, repeated))}. A repeated seed repeats the same run, "
            "which the test would count as new evidence. List each once."
        )
    return tuple(listed)
