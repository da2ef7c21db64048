"""What a series is scored by, and on how much of its test split."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jax import Array
from numpy.typing import NDArray

from bench.core.protocol import Budget
from bench.core.track import Metric
from bench.core.types import Split
from bench.data.arrays.splits import budget_for
from bench.parts.metrics import RMSE, mean_of, squared_error


class Scoring(NamedTuple):
    standardized: bool  # the MSE in units of each target's training deviation, in place of the RMSE
    whole_test: bool  # every test example counts, however many there are

    def metric(self, std: NDArray[np.float32]) -> Metric:
        def error(predictions: Array, y: Array) -> Array:
            return squared_error(predictions / std, y / std)

        return mean_of("standardized MSE", error, higher_is_better=False) if self.standardized else RMSE

    def budget(self, counts: Mapping[Split, int], lengths: Mapping[Split, int]) -> Budget:
        budget = budget_for(counts, lengths)
        return replace(budget, n_test=counts["test"]) if self.whole_test else budget
