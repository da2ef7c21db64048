"""`python -m bench check IDEA`: the contract on one idea, in seconds."""

import itertools

from bench.cli import arguments
from bench.cli.output import print_result, printing_aside
from bench.cli.tasks import config_of_one
from bench.core.errors import InputError

HELP = """\
usage: python -m bench check IDEA [track=NAME] [key=value ...] [--config-dir DIR] [--json]

Checks shapes, determinism, gradients, causality, batching and learning on a few examples, and tries
the idea's grid, ablation, signatures and identities. IDEA is a name or a .py file. Settings are those
of a run, such as idea.width=16.

Exit status: 0 if the idea passes, 2 if not.
"""


def main(argv: list[str]) -> int:
    if {"-h", "--help"} & set(argv):
        print(HELP, end="")
        return 0
    given = arguments.parse(_with_idea_named(argv))
    if given.multirun or given.show_config:
        raise InputError("check takes one idea and one track, and neither -m nor --cfg.")
    if "idea" not in given.values and given.config_dir is None:
        raise InputError("Say which idea to check, as in: python -m bench check mine.py")
    config = config_of_one(given, "check")

    # JAX is imported only now that the names are known good.
    from bench.experiment.backends.jax.request import plan_of
    from bench.experiment.checks.contract.checkup import check_plan

    with printing_aside(given.as_json):
        checkup = check_plan(plan_of(config))
    print_result(checkup, given.as_json)
    return 0 if checkup.passed else 2


def _with_idea_named(argv: list[str]) -> list[str]:
    def is_idea(before: str, word: str) -> bool:
        return "=" not in word and not word.startswith("-") and before not in ("--config-dir", "-cd")

    words = [
        f"idea={word}" if is_idea(before, word) else word for before, word in itertools.pairwise(["", *argv])
    ]
    if sum(word.lstrip("+").startswith("idea=") for word in words) > 1:
        raise InputError("check takes one idea. Name a track as track=NAME.")
    return words
