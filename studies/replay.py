"""Each result of the version 1 reports beside ours under `v1` and with shared tuning, and what moves it.

    python studies/replay.py

The second table repeats `v1` with one thing changed at a time. A run that is already in the folder is
read and not repeated.
"""

from collections.abc import Iterator
from typing import Any

from questions.edge_feedback import ORIGINAL_WIDTH, SHORT_INTERVAL
from questions.saved import ORIGINAL_TRACKS, Saved, chosen, parser_for
from questions.tables import ratio, table, wins

from bench.core import catalog
from bench.core.text import number

# As the version 1 reports state them: baseline's MSE, idea's MSE, wins, mechanism, verdict.
REPORTED = {
    "edge_feedback": (4.74e-4, 2.26e-4, "8/8", "yes", "worked, helps"),
    "mealy": (1.42e-3, 6.51e-4, "7/8", "yes", "worked, helps"),
    "spherical_rope": (0.193, 0.464, "0/8", "yes", "partial, harms"),
    "symplectic": (1.60e-3, 6.31e-3, "0/8", "yes", "partial, harms"),
    "port_hamiltonian": (2.81e-4, 2.69e-3, "0/8", "no", "failed, harms"),
}
HIGHER_RATES = (0.024, 0.068)
CHANGES = ("interval", "width", "steps", "rates", "values")


def side_by_side(saved: Saved) -> Iterator[list[str]]:
    for idea, (baseline, score, won, mechanism, verdict) in REPORTED.items():
        yield [f"`{idea}`", "original", number(baseline), number(score), "", won, "", mechanism, verdict]
        for protocol in ("v1", "shared"):
            content = saved.standard(protocol, idea).to_dict()
            yield [
                "",
                f"`{protocol}`",
                *(number(content[arm]["mean"]) for arm in ("baseline", "idea")),
                number(content["references"]["ridge"]),
                wins(content["comparison"]),
                f"{content['comparison']['p_value']:.2g}",
                "yes" if content["mechanism_signature"]["confirmed"] else "no",
                f"{content['system_verdict']}, {content['practical_verdict']}",
            ]


def arguments_for(change: str, name: str, saved: Saved) -> dict[str, Any] | None:
    """What differs from `v1`; None where the change does not apply to the idea."""
    idea, track = catalog.load_idea("idea", name), ORIGINAL_TRACKS[name]
    match change:
        case "interval" if track == "dynamics":
            return {"track": {"name": track, "interval": SHORT_INTERVAL}}
        case "width" if name == "edge_feedback":
            return {"idea": {"name": name, "width": ORIGINAL_WIDTH}}
        case "steps" if track == "dynamics":  # on `sequence`, `v1` already trains on more than `fair`
            budget = catalog.load_track(track)().budget
            return {"protocol": {"name": "v1", "epochs": budget.epochs, "n_train": budget.n_train}}
        case "rates" if track == "dynamics":
            return {"sweep": {"lr": [*idea.v1.learning_rates, *HIGHER_RATES]}}
        case "values" if idea.v1.fixed:
            defaults = {key: idea.defaults[key] for key in idea.v1.fixed}
            return {"idea": {"name": name, **defaults, **chosen(saved.standard("shared", name), *idea.grid)}}
    return None


def changed(saved: Saved, change: str, name: str) -> str:
    if (arguments := arguments_for(change, name, saved)) is None:
        return ""
    arguments = {"idea": name, "track": ORIGINAL_TRACKS[name], "protocol": "v1", **arguments}
    return cell(saved.run(f"replay/{change}/{name}", **arguments).to_dict())


def cell(content: dict[str, Any]) -> str:
    return f"{ratio(content['comparison'])} ({number(content['baseline']['mean'], 2)})"


def main() -> None:
    saved = Saved(parser_for(__doc__).parse_args().out)
    header = ["Idea", "Run", "Baseline MSE", "Idea MSE", "Ridge", "Wins", "p", "Mechanism", "Verdict"]
    print(table("The original results, and ours", header, side_by_side(saved)), flush=True)
    rows = (
        [f"`{name}`", cell(saved.standard("v1", name).to_dict())]
        + [changed(saved, change, name) for change in CHANGES]
        for name in REPORTED
    )
    title = "`v1` with one change: the idea's MSE over the baseline's, and in brackets the baseline's"
    print(table(title, ["Idea", "No change", *map(str.capitalize, CHANGES)], rows))


if __name__ == "__main__":
    main()
