"""Does `edge_feedback` win at equal parameters, FLOPs and wall-clock time?"""

from .saved import Saved
from .tables import at_equal_cost

ORIGINAL_WIDTH = 94  # the nearest to the original's 45,857 parameters
SHORT_INTERVAL = 0.05  # seconds, at which a step of the pendulum is almost linear


def cost(saved: Saved) -> str:
    report = saved.run("edge_feedback/cost", "edge_feedback", "dynamics", match="all")
    return at_equal_cost("At the default width, on `dynamics`, with shared tuning", report.to_dict())


def original_win(saved: Saved) -> str:
    idea = {"name": "edge_feedback", "width": ORIGINAL_WIDTH}
    track = {"name": "dynamics", "interval": SHORT_INTERVAL}
    report = saved.run("edge_feedback/original_win", idea, track, protocol="v1", match="all")
    return at_equal_cost("At the original's size, on almost linear `dynamics`, under `v1`", report.to_dict())


QUESTIONS = (cost, original_win)
