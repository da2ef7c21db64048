"""A search over the edits to a JAX idea's file, whose seeds train in vmapped rounds in this process."""

import contextlib
import functools
import re
import signal
import threading
import traceback
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from bench.core import catalog
from bench.core.errors import InputError, require_arguments, require_number
from bench.core.interrupts import interrupted_by
from bench.core.record import Json
from bench.core.text import number
from bench.core.track import Track
from bench.experiment.arm import Arm, ArmSpec
from bench.experiment.backends.interface import Invalid, Session
from bench.experiment.backends.jax.backend import JaxPlan
from bench.experiment.backends.jax.request import make_plan, track_of
from bench.experiment.fingerprint.identity import program_hashes
from bench.experiment.plan import tuning_of
from bench.experiment.trials import tested
from bench.experiment.tuning.space import space_for
from bench.stats.betting import Bet, Screen
from bench.stats.power import t_quantile
from bench.training.devices.placement import ask_for_one_device_per_core
from bench.training.external import repository
from bench.training.external.inputs import Inputs
from bench.training.external.scratch import PREFIX, making_copies, scratch_folder
from bench.training.external.snapshot import Snapshot, Trees, differing, snapshot_of
from bench.training.external.working_copy import WorkingCopy
from bench.workflows.gate.imports import importing_from, without_late_imports
from bench.workflows.gate.ledger import Version
from bench.workflows.gate.subject import Crashed, Subject
from bench.workflows.gate.versions import fingerprints_of

_COPY = re.compile(rf"""[^\s"']*{PREFIX}\w+.\w+.tree""")  # what a working copy puts before a path
_INPUTS = {"track": "the track or its data", "model": "the incumbent's compiled program"}


class _Hung(KeyboardInterrupt):
    """A run's timeout. It is no `Exception`, so that the user's `except Exception` cannot catch it."""


class IdeaSubject(Subject):
    screen, bet = Screen(Screen.SEEDS, first=Screen.SEEDS), Bet(8)

    def __init__(self, options: Json):
        """`options` are those of `bench.run`, with the idea and the track as mappings."""
        self._options = {key: value for key, value in options.items() if key not in ("timeout", "name")}
        self._loaded: set[str] = set()  # the files that the last version to be loaded has read
        require_arguments(self._options, make_plan)
        if options.get("timeout") is not None:
            require_number("timeout, in seconds,", options["timeout"])
        if options.get("judge", "score") != "score":
            raise InputError(f"The gate compares scores, so it takes no judge={options['judge']}.")
        if not catalog.is_file_name(name := options["idea"]["name"]):
            raise InputError(
                f"The gate needs an idea's file to edit, not {name!r}. Give a path, as in mine.py."
            )

    def freeze(self, scratch: Path, repo: Path | None, apart: Path) -> Snapshot:
        root, home = repo or Path.cwd().resolve(), Path.cwd().resolve()
        here = (home.relative_to(root) / "_").as_posix()  # so that the working folder is never a link
        source = frozenset(repository.tracked(root) if repo else ())
        return snapshot_of(root, scratch / "objects", source, {here}, [scratch, apart])

    @contextlib.contextmanager
    def planned(self, trees: Trees, timeout: float | None, is_ordinary: bool) -> Iterator[JaxPlan]:
        with scratch_folder() as scratch, _with_the_users_paths():
            theirs = self._plan_in(trees.baseline, scratch / "incumbent")
            edited = differing(trees.baseline, trees.idea)
            ours = self._plan_in(trees.idea, scratch / "candidate") if edited else theirs
            spaces = (space_for(each.idea, ours.backend.sweep) for each in (theirs, ours))
            # The report names no file for an arm, since the copies are gone when it is read.
            backend = replace(ours.backend, named={"track": self._options["track"]})
            with without_late_imports(edited, scratch):
                yield replace(ours, baseline=theirs.idea, backend=backend, **tuning_of(ours.protocol, spaces))

    def metric(self, plan: JaxPlan) -> tuple[str, bool]:
        return f"validation {plan.backend.metric}", plan.backend.higher_is_better

    def fingerprints(self, tree: Snapshot, version: Version, names: Collection[str]) -> dict[str, str]:
        with self.planned(Trees(tree, tree, tree), None, False) as plan:
            hashes = program_hashes(plan)
        files = ({*names} | self._loaded) - version.keys() - {*_INPUTS.values()}
        found = fingerprints_of(files, Inputs(tree, (), ()), tree, version)
        return found | {name: hashes.get(part, "") for part, name in _INPUTS.items()}

    def is_data(self, name: str, tree: Snapshot, version: Version) -> bool:
        return True

    @contextlib.contextmanager
    def guarded(self, seconds: float | None) -> Iterator[None]:
        try:
            with _deadline(seconds):
                yield
        except _Hung:
            raise Crashed(f"had not finished after {seconds:.0f} s") from None
        except (Invalid, Crashed):
            raise
        except InputError as error:
            raise Crashed("could not be run", _COPY.sub("", str(error))) from error
        except (Exception, SystemExit) as error:
            raise Crashed(f"raised {type(error).__name__}", _COPY.sub("", traceback.format_exc())) from error

    def objection(
        self, session: Session, specs: Sequence[ArmSpec], seeds: Sequence[int], margin: float, level: float
    ) -> str:
        """Objects to a win on fixed data that does not hold over the test examples.

        No seed averages out their luck. The proposer learns nothing about them but whether the win held.
        """
        incumbent, candidate = tested(session, [Arm(spec) for spec in specs], seeds)  # from the store
        session.inspect(incumbent, candidate)
        comparison = session.pair(incumbent, candidate, session.plan.alpha, None).comparison
        if (luck := comparison.examples) is None:
            return ""
        gain = (comparison.delta_mean or 0) * (1 if session.plan.backend.higher_is_better else -1) + margin
        if luck.blocks > 1 and gain > t_quantile(luck.blocks - 1, 1 - level) * (luck.error or 0):
            return ""
        return (
            "It won on the validation data, but the test examples do not bear that out at a level of "
            f"{number(level, 2)}. The win may be luck with these examples, which only more data can settle."
        )

    @functools.cached_property
    def _track(self) -> Track:
        """The track as it is now, which both arms use."""
        ask_for_one_device_per_core()  # before its file can start JAX
        return track_of(self._options["track"])

    def _plan_in(self, tree: Snapshot, place: Path) -> JaxPlan:
        options: Json = self._options | {"track": self._track}
        home = Path.cwd().resolve().relative_to(tree.root)
        with making_copies(place.parent):
            copy = WorkingCopy(tree, place, ())
        with importing_from(copy), contextlib.chdir(copy.root / home):
            plan = make_plan(**options)
        self._loaded = copy.names_read()
        if plan.protocol.replays_v1:
            raise InputError("protocol=v1 reads no validation data, on which the gate decides.")
        return plan


@contextlib.contextmanager
def _with_the_users_paths() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(_COPY.sub("", str(error))) from error


@contextlib.contextmanager
def _deadline(seconds: float | None) -> Iterator[None]:
    """Raises `_Hung` in the block after so many seconds. It works only in a POSIX system's main thread."""
    if not (seconds and hasattr(signal, "SIGALRM") and threading.current_thread() is threading.main_thread()):
        yield
        return
    with interrupted_by([signal.SIGALRM], lambda number: _Hung()):
        signal.setitimer(signal.ITIMER_REAL, min(seconds, 1e8))
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
