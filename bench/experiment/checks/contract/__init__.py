"""The contract that every model must meet, checked in seconds on a few examples of a track."""

from bench.experiment.checks.contract.clauses import check_contract, check_shapes, check_signatures

__all__ = ["check_contract", "check_shapes", "check_signatures"]
