"""Runs the five reference ideas under `v1` and `fair`, and prints the table of their results.

    python studies/reference_ideas.py [--out runs/reference]

A run that is already saved in the folder is read and not repeated.
"""

import argparse
from pathlib import Path

import bench
from bench.render.text import number

TRACKS = {
    "edge_feedback": "dynamics",
    "mealy": "dynamics",
    "spherical_rope": "sequence",
    "symplectic": "dynamics",
    "port_hamiltonian": "dynamics",
}


def report_of(idea: str, protocol: str, out: Path) -> bench.Report:
    folder = out / idea / protocol
    if not (folder / "bench_report.json").exists():
        bench.run(idea, TRACKS[idea], protocol=protocol).save(folder)
    return bench.load(folder)


def row(protocol: str, report: bench.Report) -> list[str]:
    content = report.to_dict()
    comparison = content["comparison"]
    return [
        f"`{content['idea']['name']}`",
        f"`{protocol}`",
        *(number(content[arm]["mean"]) for arm in ("baseline", "idea")),
        number(content["references"]["ridge"]),
        f"{comparison['idea_wins']}/{comparison['n_pairs']}",
        f"{comparison['p_value']:.2g}",
        "yes" if content["mechanism_signature"]["confirmed"] else "no",
        f"{report.system_verdict}, {report.practical_verdict}",
        ", ".join(dict.fromkeys(f"`{doubt['code']}`" for doubt in content["doubts"])),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--out", type=Path, default=Path("runs/reference"))
    out = parser.parse_args().out
    header = ["Idea", "Protocol", "Baseline", "Idea", "Ridge", "Wins", "p", "Mechanism", "Verdict", "Doubts"]
    print("| " + " | ".join(header) + " |\n|" + "---|" * len(header))
    for protocol in ("v1", "fair"):
        for idea in TRACKS:
            print("| " + " | ".join(row(protocol, report_of(idea, protocol, out))) + " |", flush=True)


if __name__ == "__main__":
    main()
