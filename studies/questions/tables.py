"""Results as Markdown tables."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from bench.core.text import number
from bench.core.verdict import NO_DIFFERENCE

AGAINST = ("Ratio (95% interval)", "Wins", "p")  # the columns of `against`


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    head, *body = ("| " + " | ".join(map(str, cells)) + " |" for cells in (header, *rows))
    return "\n".join([title, "", head, "|" + "---|" * len(header), *body, ""])


def ratio(comparison: Mapping[str, Any]) -> str:
    """The geometric mean of the idea's score over the other arm's, in bold where the arms differ at 0.05."""
    if comparison["relative_change"] is None:
        return "n/a"
    text = number(1 + comparison["relative_change"])
    return text if comparison["verdict"] == NO_DIFFERENCE else f"**{text}**"


def wins(comparison: Mapping[str, Any]) -> str:
    return f"{comparison['idea_wins']}/{comparison['n_pairs']}"


def against(comparison: Mapping[str, Any] | None) -> list[str]:
    if comparison is None:
        return [""] * len(AGAINST)
    ends = " to ".join(number(1 + end) for end in comparison["relative_ci95"] or ())
    return [ratio(comparison) + (ends and f" ({ends})"), wins(comparison), f"{comparison['p_value']:.2g}"]


def verdict(content: Mapping[str, Any]) -> str:
    """With the doubts that hold a win back."""
    doubts = ", ".join(dict.fromkeys(f"`{doubt['code']}`" for doubt in content["doubts"]))
    return f"{content['system_verdict']}, {content['practical_verdict']}" + (doubts and f" ({doubts})")


def at_equal_cost(title: str, content: Mapping[str, Any]) -> str:
    """The idea of a report, its baseline, and that baseline at each cost that was matched."""

    def row(label: str, arm: Mapping[str, Any], comparison: Mapping[str, Any] | None) -> list[str]:
        costs = f"{arm['params']:,}", number(arm["flops"] / 1e6)
        return [label, *costs, number(arm["mean"]), *against(comparison)]

    rows = [
        row(content["idea"]["name"], content["idea"], None),
        row(content["baseline"]["name"], content["baseline"], content["comparison"]),
        *(
            row(f"equal {cost}: {arm['name']}", arm, arm["comparison"])
            for cost, arm in content["matched"].items()
        ),
    ]
    header = ["Arm", "Parameters", "MFLOP a step", content["metric"], *AGAINST]
    return table(title, header, rows) + warnings_of(content)


def warnings_of(content: Mapping[str, Any]) -> str:
    return "".join(f"\n- {warning['code']}: {warning['message']}" for warning in content["warnings"]) + "\n"
