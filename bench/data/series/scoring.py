"""The metric of a series track, and how much of its test split is scored."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from jax import Array
from numpy.typing import NDArray

from bench.core.track import Metric
from bench.core.types import Split
from bench.data.arrays.budget import short_budget, whole_budget
from bench.data.metrics import RMSE, RMSE_BY_OUTPUT, mean_of, squared_error


class Scoring(NamedTuple):
    standardized: bool  # the MSE in units of each target's training deviation, in place of the RMSE
    whole_test: bool  # even a smoke run scores every test example, as a benchmark does

    def metric(self, std: NDArray[np.float32]) -> Metric:
        def error(predictions: Array, y: Array) -> Array:
            return squared_error(predictions / std, y / std)

        if self.standardized:
            return mean_of("standardized MSE", error, higher_is_better=False)
        return RMSE if len(std) == 1 else RMSE_BY_OUTPUT

    def budgets(self, counts: Mapping[Split, int], lengths: Mapping[Split, int]) -> dict[str, Any]:
        """The `budget` and the `quick_budget` of a track."""
        short = short_budget(counts, lengths)
        quick = replace(short, n_test=counts["test"]) if self.whole_test else short
        return {"budget": whole_budget(counts, lengths), "quick_budget": quick}
