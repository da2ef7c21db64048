"""Finds the backend that wrote a report, which alone can turn it back into a plan."""

import typing

from bench.core.record import Json
from bench.core.types import Setting
from bench.experiment.plan import Plan
from bench.report.provenance import Change, Provenance
from bench.report.record import RunRecord
from bench.report.report import Report


class Rebuilder(typing.Protocol):
    def plan_from(self, record: RunRecord, config: Json) -> Plan:
        """The plan that a report asks for. `config` is its own, with the files that the user has named."""

    def setting_from(self, plan: Plan, record: RunRecord, kind: str, stored: Json) -> Setting:
        """A stored setting as an arm of this kind takes it."""

    def changes_since(self, saved: Report, plan: Plan, now: Provenance, confirming: bool) -> list[Change]:
        """How the code and data of a plan, whose provenance is `now`, differ from a report's."""


def rebuilder_of(record: RunRecord) -> Rebuilder:
    if record.provenance.external:
        from bench.experiment.backends.programs import saved as of_programs

        return of_programs
    from bench.experiment.backends.jax import saved as of_models  # with it comes JAX

    return of_models
