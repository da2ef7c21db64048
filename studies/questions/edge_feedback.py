"""Does `edge_feedback` win at equal parameters, FLOPs and wall-clock time?"""

from .saved import SHORT, Saved
from .tables import at_equal_cost

ORIGINAL_WIDTH = 94  # the nearest to the original's 45,857 parameters


def cost(saved: Saved) -> str:
    report = saved.run("edge_feedback/cost", "edge_feedback", "dynamics", match="all")
    return at_equal_cost("At the default width, on `dynamics`, under `fair`", report.to_dict())


def original_size(saved: Saved) -> str:
    idea = {"name": "edge_feedback", "width": ORIGINAL_WIDTH}
    report = saved.run("edge_feedback/original_size", idea, "dynamics", **SHORT | {"match": "all"})
    return at_equal_cost("At the original's size, on `dynamics`, under `short`", report.to_dict())


QUESTIONS = (cost, original_size)
