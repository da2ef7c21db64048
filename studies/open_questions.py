"""Answers the questions that the five ideas' reports left open, as the tables of studies/findings.md.

    python studies/open_questions.py                          # all of them
    python studies/open_questions.py symplectic mealy.memory  # one idea's, and a single one

A run that is already in the folder is read and not repeated, so an interrupted study goes on.
"""

from pathlib import Path

from questions import edge_feedback, field, mealy, other_tracks, port_hamiltonian, spherical_rope, symplectic
from questions.saved import Saved, parser_for

from bench.training.devices.placement import ask_for_one_device_per_core

QUESTIONS = {
    f"{topic.__name__.rpartition('.')[2]}.{question.__name__}": question
    for topic in (field, other_tracks, edge_feedback, mealy, spherical_rope, symplectic, port_hamiltonian)
    for question in topic.QUESTIONS
}


def named_by(asked: str) -> list[str]:
    return [name for name in QUESTIONS if asked in (name, name.partition(".")[0])]


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("questions", nargs="*", metavar="QUESTION", help=", ".join(QUESTIONS))
    parser.add_argument("--text", type=Path, help="the text file for mealy.language")
    arguments = parser.parse_args()
    for asked in arguments.questions:
        if not named_by(asked):
            parser.error(f"there is no question {asked!r}; there are {', '.join(QUESTIONS)}")
    if arguments.text and not arguments.text.is_file():
        parser.error(f"--text names no file: {str(arguments.text)!r}")

    ask_for_one_device_per_core()  # as `bench.run` would, had a measurement not started JAX before it
    saved = Saved(arguments.out, arguments.text)
    for name in [name for asked in arguments.questions for name in named_by(asked)] or QUESTIONS:
        print(f"## {name}\n\n{QUESTIONS[name](saved)}", flush=True)


if __name__ == "__main__":
    main()
