"""Rules that answer each token task in plain Python. Each sees the inputs up to the scored position only."""

from functools import cache
from itertools import groupby, permutations
from math import prod

import numpy as np


def recall(seen, vocabulary):
    return seen[seen.index(seen[-1]) + 1]


def fuzzy_recall(seen, vocabulary):
    padding = vocabulary - 1
    tokens = [token for token in seen if token != padding]
    runs = [list(run) for _, run in groupby(tokens, lambda token: token < padding // 2)]
    *earlier, key, begun = runs if len(runs) % 2 == 0 else [*runs, []]
    return earlier[earlier.index(key) + 1][len(begun)]


def selective_copy(seen, vocabulary):
    blank, marker = vocabulary - 2, vocabulary - 1
    scattered = [token for token in seen[: seen.index(marker)] if token != blank]
    return scattered[len(seen) - seen.index(marker) - 2]


def compression(seen, vocabulary):
    return seen[-1]


def parity(seen, vocabulary):
    return seen.count(1) % 2


@cache
def permutation_matrices(count):
    """Those of the group with this many elements, in lexicographic order."""
    size = 3 if count == 6 else 5
    matrices = [np.eye(size, dtype=int)[list(order)] for order in permutations(range(size))]
    return [matrix for matrix in matrices if count != 60 or np.linalg.det(matrix) > 0]


def state_tracking(seen, vocabulary):
    if vocabulary == 5:
        return sum(seen) % 5
    matrices = permutation_matrices(vocabulary)
    product = matrices[0]
    for token in seen:
        product = product @ matrices[token]
    return [matrix.tobytes() for matrix in matrices].index(product.tobytes())


def mod_arith(seen, vocabulary):
    text = "".join("01234+-*"[token] for token in seen).rstrip("+-*")
    return sum(prod(map(int, term.split("*"))) for term in text.replace("-", "+-").split("+")) % 5


def memorization(train):
    """Its facts are in the training targets, and in no input."""
    value_of = dict(zip(train.x[:, ::2].ravel().tolist(), train.y[:, 1::2].ravel().tolist(), strict=True))
    return lambda seen, vocabulary: value_of[seen[-2]]


def solver_for(name, train):
    rules = {
        "recall": recall,
        "noisy_recall": recall,
        "mqar": recall,
        "fuzzy_recall": fuzzy_recall,
        "selective_copy": selective_copy,
        "compression": compression,
        "parity": parity,
        "state_tracking": state_tracking,
        "mod_arith": mod_arith,
    }
    return memorization(train) if name == "memorization" else rules[name]
