"""Every idea of a board against every other, seed by seed, under Holm's correction for all the pairs."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from bench.core.record import canonical
from bench.report.record import RunRecord
from bench.stats import signflip
from bench.stats.comparison import ALPHA, Comparison, agreeing, rounding
from bench.stats.family import p_holm
from bench.stats.gain import gains
from bench.stats.luck import SeedValues
from bench.workflows.board import naming
from bench.workflows.board.layout import Board, BoardCell, BoardTable, grouped
from bench.workflows.compare.compare import Question
from bench.workflows.compare.runs import (
    compare_records,
    jackknives_of,
    obstacle_of,
    pairing_conditions,
    scores_of,
)
from bench.workflows.compare.scores import ArmScores, paired_by_seed, with_diverged_imputed

BEST, BEHIND, UNCLEAR, TOO_FEW = "best mean", "behind the best", "could be the best", "too few seeds"


@dataclass(frozen=True, eq=False)
class Member:
    name: str
    run: RunRecord


@dataclass(frozen=True)
class Pair:
    """The test of two ideas. `other` has the better mean, and takes the baseline's place."""

    idea: ArmScores
    other: ArmScores  # in the same order of seeds
    differences: SeedValues
    gain: float  # the idea's
    p_value: float
    p_holm: float = 1.0

    @property
    def diffs(self) -> list[float]:
        return self.differences.per_seed.tolist()

    @property
    def delta_mean(self) -> float:
        return self.differences.mean

    def with_interval(self) -> Comparison:
        ends = self.differences.interval(ALPHA)
        return Comparison(delta_mean=self.delta_mean, ci95=agreeing(ends, self.p_value <= ALPHA))


@dataclass(frozen=True)
class PairGroup:
    """Ideas that ran on the same data and seeds, under one protocol."""

    table: BoardTable
    title: str
    members: tuple[Member, ...]  # by mean score, the best first
    pairs: tuple[Pair, ...]  # those with the best come first, in the members' order
    family: int = 0  # the number of pairs that its p-values are corrected for

    @property
    def run(self) -> RunRecord:
        """One of the group's runs, from which to read the conditions that they all share."""
        return self.members[0].run

    @property
    def with_best(self) -> tuple[Pair, ...]:
        return self.pairs[: len(self.members) - 1]

    @property
    def fewest_seeds(self) -> int:
        return signflip.fewest_pairs(ALPHA / self.family)

    @property
    def has_too_few_seeds(self) -> bool:
        """Whether nothing is significant, and no scores on its seeds would have passed Holm's first step."""
        return len(self.run.seeds) < self.fewest_seeds and all(pair.p_holm > ALPHA for pair in self.pairs)

    def winner(self, pair: Pair) -> str | None:
        if pair.p_holm > ALPHA:
            return None
        return (pair.idea if (pair.delta_mean > 0) == self.run.higher_is_better else pair.other).name

    def standing(self, pair: Pair) -> str:
        """How an idea stands against the best one, given their pair."""
        if self.has_too_few_seeds:
            return TOO_FEW
        return BEHIND if self.winner(pair) == pair.other.name else UNCLEAR

    @functools.cached_property
    def doubts(self) -> dict[str, list[str]]:
        """The doubts that `compare` raises about the best idea's wins: by code, the ideas that lost."""
        best, question = self.members[0], Question(self.run.higher_is_better, True, None, None)
        found: dict[str, list[str]] = {}
        for member, pair in zip(self.members[1:], self.with_best, strict=True):
            if self.standing(pair) == BEHIND:
                compared = compare_records((member.name, best.name), member.run, best.run, question)
                for code in dict.fromkeys(doubt.code for doubt in compared.record.doubts):
                    found.setdefault(code, []).append(member.name)
        return found


@dataclass(frozen=True)
class BoardPairs:
    board: Board
    groups: tuple[PairGroup, ...]
    left_out: tuple[tuple[BoardCell, str], ...]  # each with its reason


def pairs_of(board: Board) -> BoardPairs:
    left_out = [(cell, reason) for cell in board.cells if (reason := _obstacle(cell))]
    groups: list[PairGroup] = []
    for table in board.tables:
        alike = _comparable(table)
        titles = naming.titles([(run.track, pairing_conditions(run)) for (_, run), *_ in alike])
        for title, found in zip(titles, alike, strict=True):
            if len(members := _members(found)) > 1:
                groups.append(PairGroup(table, title, members, _pairs(members)))
            else:
                left_out += [(cell, "has no other idea on its data and seeds") for cell, _ in found]
    # As on the board, confirmations are corrected among themselves.
    families = grouped(groups, lambda group: group.table.confirms)
    return BoardPairs(
        board, tuple(each for family in families for each in _corrected(family)), tuple(left_out)
    )


def _obstacle(cell: BoardCell) -> str | None:
    return obstacle_of(cell.entry.run) if cell.entry.run else "did not finish"


def _comparable(table: BoardTable) -> list[list[tuple[BoardCell, RunRecord]]]:
    runs = [(cell, cell.entry.run) for cell in table.cells if cell.entry.run and not _obstacle(cell)]
    return grouped(runs, lambda each: pairing_conditions(each[1]))


def _members(found: Sequence[tuple[BoardCell, RunRecord]]) -> tuple[Member, ...]:
    """The members, best first. An idea that ran against two baselines is one, unless its scores differ."""
    once = {canonical([cell.idea, run.idea.per_seed]): (cell.idea, run) for cell, run in found}.values()
    names = naming.titles([(idea, {"model": run.baseline.name}) for idea, run in once])
    seen, members = Counter[str](), []
    for name, (_, run) in zip(names, once, strict=True):
        seen[name] += 1
        members.append(Member(name if seen[name] == 1 else f"{name} ({seen[name]})", run))
    sign = -1 if members[0].run.higher_is_better else 1
    return tuple(sorted(members, key=lambda each: (sign * scores_of("", each.run).mean, each.name)))


def _pairs(members: Sequence[Member]) -> tuple[Pair, ...]:
    return tuple(itertools.starmap(_pair, itertools.combinations(members, 2)))


def _pair(first: Member, second: Member) -> Pair:
    """A pair's test without its interval, which is expensive: a hundred ideas make 4,950 pairs."""
    other, higher_is_better = scores_of(first.name, first.run), first.run.higher_is_better
    idea = paired_by_seed(other, scores_of(second.name, second.run))
    (other, idea), _ = with_diverged_imputed([other, idea], higher_is_better)
    theirs, ours = map(SeedValues.of, (other.per_seed, idea.per_seed), jackknives_of(first.run, second.run))
    differences, errors = ours - theirs, rounding(theirs.per_seed) + rounding(ours.per_seed)
    # Two programs that ignore the seed give one pair of scores, which is no test.
    is_repeated = second.run.replace(baseline=first.run.idea).repeats_one_pair
    p_value = 1.0 if is_repeated else differences.p_value(errors)
    return Pair(
        idea,
        other,
        differences,
        float(gains(other.per_seed, idea.per_seed, higher_is_better).mean()),
        p_value,
    )


def _corrected(family: Sequence[PairGroup]) -> Iterator[PairGroup]:
    p_values = [pair.p_value for group in family for pair in group.pairs]
    adjusted = iter(p_holm(p_values))
    for group in family:
        pairs = tuple(replace(pair, p_holm=next(adjusted)) for pair in group.pairs)
        yield replace(group, pairs=pairs, family=len(p_values))
