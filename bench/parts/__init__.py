"""The parts that the built-in models and tracks are made of, for use in your own.

Each name is imported when it is first used, so a model does not load the code that reads data files.

Examples:
    >>> from bench.parts import Linear, RMSNorm
    >>> idea = bench.Idea(lambda width=32: nn.Sequential([Linear(width), RMSNorm()]))
"""

from typing import TYPE_CHECKING, Any

from bench.core.lazy import exported

if TYPE_CHECKING:
    from bench.core.errors import import_optional as import_optional
    from bench.core.errors import require_choice as require_choice
    from bench.core.errors import require_count as require_count
    from bench.core.errors import require_number as require_number
    from bench.core.errors import require_switch as require_switch
    from bench.core.idea import Claim as Claim
    from bench.core.idea import Replay as Replay
    from bench.core.initialisers import uniform as uniform
    from bench.core.track import Forecast as Forecast
    from bench.core.track import Predict as Predict
    from bench.core.track import Readings as Readings
    from bench.core.track import Reference as Reference
    from bench.core.types import PyTree as PyTree
    from bench.core.types import Split as Split
    from bench.data import references as references
    from bench.data.heads import linear_head as linear_head
    from bench.data.metrics import ACCURACY as ACCURACY
    from bench.data.metrics import MSE as MSE
    from bench.data.metrics import squared_error as squared_error
    from bench.data.series.build import series_track as series_track
    from bench.data.table_track import table_track as table_track
    from bench.data.tokens.extrapolation import LongerTest as LongerTest
    from bench.data.tokens.extrapolation import chosen_lengths as chosen_lengths
    from bench.data.tokens.extrapolation import extrapolation_track as extrapolation_track
    from bench.data.tokens.sizes import LONGEST as LONGEST
    from bench.data.tokens.sizes import MAD_BUDGET as MAD_BUDGET
    from bench.data.tokens.sizes import MOST_TOKENS as MOST_TOKENS
    from bench.data.tokens.sizes import Size as Size
    from bench.data.tokens.sizes import chosen_size as chosen_size
    from bench.data.tokens.sizes import require_between as require_between
    from bench.data.tokens.synthetic import UNSCORED as UNSCORED
    from bench.data.tokens.synthetic import Example as Example
    from bench.data.tokens.synthetic import distinct as distinct
    from bench.data.tokens.synthetic import first_places as first_places
    from bench.data.tokens.synthetic import interleaved as interleaved
    from bench.data.tokens.synthetic import next_token_example as next_token_example
    from bench.data.tokens.synthetic import synthetic_track as synthetic_track
    from bench.data.tokens.text import text_track as text_track
    from bench.parts.attention import Attention as Attention
    from bench.parts.blocks import Embed as Embed
    from bench.parts.blocks import FeedForward as FeedForward
    from bench.parts.blocks import RMSNorm as RMSNorm
    from bench.parts.blocks import silu as silu
    from bench.parts.blocks import unit as unit
    from bench.parts.carrier import carry as carry
    from bench.parts.checks import require_size as require_size
    from bench.parts.convolution import long_convolution as long_convolution
    from bench.parts.convolution import short_convolution as short_convolution
    from bench.parts.integration import runge_kutta as runge_kutta
    from bench.parts.lags import by_lag as by_lag
    from bench.parts.layers import Linear as Linear
    from bench.parts.layers import sigmoid as sigmoid
    from bench.parts.matrix_memory import linear_attention as linear_attention
    from bench.parts.reversible import Coupling as Coupling
    from bench.parts.selection import Decay as Decay
    from bench.parts.selection import ShortConvolution as ShortConvolution
    from bench.parts.slots import Part as Part
    from bench.parts.slots import Slot as Slot

_HOMES = {
    "ACCURACY": "data.metrics",
    "Attention": "parts.attention",
    "Claim": "core.idea",
    "Coupling": "parts.reversible",
    "Decay": "parts.selection",
    "Embed": "parts.blocks",
    "Example": "data.tokens.synthetic",
    "FeedForward": "parts.blocks",
    "Forecast": "core.track",
    "LONGEST": "data.tokens.sizes",
    "Linear": "parts.layers",
    "LongerTest": "data.tokens.extrapolation",
    "MAD_BUDGET": "data.tokens.sizes",
    "MOST_TOKENS": "data.tokens.sizes",
    "MSE": "data.metrics",
    "Part": "parts.slots",
    "Predict": "core.track",
    "PyTree": "core.types",
    "RMSNorm": "parts.blocks",
    "Readings": "core.track",
    "Reference": "core.track",
    "Replay": "core.idea",
    "ShortConvolution": "parts.selection",
    "Size": "data.tokens.sizes",
    "Slot": "parts.slots",
    "Split": "core.types",
    "UNSCORED": "data.tokens.synthetic",
    "by_lag": "parts.lags",
    "carry": "parts.carrier",
    "chosen_lengths": "data.tokens.extrapolation",
    "chosen_size": "data.tokens.sizes",
    "distinct": "data.tokens.synthetic",
    "extrapolation_track": "data.tokens.extrapolation",
    "first_places": "data.tokens.synthetic",
    "import_optional": "core.errors",
    "interleaved": "data.tokens.synthetic",
    "linear_attention": "parts.matrix_memory",
    "linear_head": "data.heads",
    "long_convolution": "parts.convolution",
    "next_token_example": "data.tokens.synthetic",
    "references": "data.references",
    "require_between": "data.tokens.sizes",
    "require_choice": "core.errors",
    "require_count": "core.errors",
    "require_number": "core.errors",
    "require_size": "parts.checks",
    "require_switch": "core.errors",
    "runge_kutta": "parts.integration",
    "series_track": "data.series.build",
    "short_convolution": "parts.convolution",
    "sigmoid": "parts.layers",
    "silu": "parts.blocks",
    "squared_error": "data.metrics",
    "synthetic_track": "data.tokens.synthetic",
    "table_track": "data.table_track",
    "text_track": "data.tokens.text",
    "uniform": "core.initialisers",
    "unit": "parts.blocks",
}
__all__ = [*_HOMES]


def __dir__() -> list[str]:
    return list(__all__)


if not TYPE_CHECKING:  # so that type checkers still catch a misspelt name

    def __getattr__(name: str) -> Any:
        return exported(__name__, _HOMES, name)
