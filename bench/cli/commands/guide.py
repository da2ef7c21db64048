"""`python -m bench guide`: how to write an idea, as it stands in the installed version."""

import argparse

from bench.core import catalog


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench guide", description="Prints the author's guide.")
    parser.parse_args(argv)
    print((catalog.folder_of("bench") / "guide.md").read_text(encoding="utf-8"), end="")
    return 0
