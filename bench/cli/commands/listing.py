"""`python -m bench list`: lists the built-in ideas, tracks, suites, protocols and sweeps."""

import argparse
import json

from bench.core import catalog
from bench.core.text import plain

_HEADINGS = {
    "idea": "Ideas and baselines (idea=NAME, model=NAME)",
    "track": "Tracks (track=NAME)",
    "suite": "Suites of tracks (suite=NAME)",
    "protocol": "Protocols (protocol=NAME)",
    "sweep": "Sweeps (sweep=NAME)",
}


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m bench list",
        description="Lists the built-in ideas, baselines, tracks, suites, protocols and sweeps.",
    )
    parser.add_argument("--json", action="store_true", help="print JSON alone")
    as_json = parser.parse_args(argv).json
    found = {
        kind: {name: catalog.summary(path) for name, path in catalog.files(kind).items()}
        for kind in _HEADINGS
    }
    if as_json:
        print(json.dumps({f"{kind}s": entries for kind, entries in found.items()}, indent=2))
        return 0
    width = max(len(name) for entries in found.values() for name in entries)
    sections = [
        "\n".join([_HEADINGS[kind], *(f"  {name:<{width}}  {plain(text)}" for name, text in entries.items())])
        for kind, entries in found.items()
    ]
    print("\n\n".join(sections))
    return 0
