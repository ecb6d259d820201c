"""eps="auto": the loosest push that finds enough of the exact top k, judged on a sample.

Every choice rests on counts and on a fixed sample, and none on the clock, so it repeats.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .push import Rows, least_eps
from .queries import NodeLists, offsets_of
from .request import Request

TARGET = 0.95
# The sample must pass the target by this many standard errors.
MARGIN = 2.5
# The push tries each of these in turn. Each costs about 1.5 times the one before.
EPSILONS = [float(f"{eps:.2g}") for eps in np.geomspace(1e-3, 1e-11, 49)]
# A larger sample needs less of a margin. It doubles while that costs this part of what it may save.
FIRST_SAMPLE, LARGEST_SAMPLE, SAMPLING_PART = 64, 2048, 1 / 4
# Where most rows are short, as those of sinks are, a sample may lack some this many times as long.
LONGEST_UNSEEN_ROW = 20
# A node counts as found if its exact score is this near the k-th, among so many further nodes.
TIE, MOST_TIES = 1 - 1e-4, 1000


class _Truth(NamedTuple):
    """What the exact solver lists for some queries."""

    queries: np.ndarray
    lengths: np.ndarray
    right: np.ndarray  # the pairs of a query and a node that count as found, as `_pairs` has them


class _Trial:
    """How a push does on the sample."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self._found: list[np.ndarray] = []  # for each truth so far, a count for each of its queries
        self._work = 0

    def run(self, truths: list[_Truth]) -> None:
        """Sets the `share` that is found, its `margin` of error, and a query's `work`."""
        for truth in truths[len(self._found) :]:
            pairs = _pairs(rows := self.request.rows(truth.queries))
            self._found.append(np.diff(pairs.where(np.isin(pairs.nodes, truth.right)).offsets))
            self._work += rows.work
        found, wanted = np.concatenate(self._found), np.concatenate([t.lengths for t in truths])
        total = wanted.sum()
        self.share, self.work = found.sum() / total, self._work / len(wanted)
        # One imagined query that misses much stands for the poor ones that a sample can miss.
        imagined = 0.75 * min(self.request.k, LONGEST_UNSEEN_ROW * wanted.mean())
        deviations = np.append(found - self.share * wanted, imagined)
        self.margin = MARGIN * np.linalg.norm(deviations) / total


def with_enough_accuracy(exact: Request, report: Callable[[str], object]) -> Request:
    """The cheapest request that meets the target. It may be `exact` itself."""
    top = f"the exact top {exact.k:,}"
    if not (chosen := _loosest_push(exact)):
        report(f"every query is solved exactly, which is cheapest here, so 100% of {top} is found")
        return exact
    trial, size = chosen
    found = f"{trial.share:.1%} of {top} in a sample of {size:,} queries"
    report(f"a local push with eps = {trial.request.walk.eps:g} found {found}")
    return trial.request


def _loosest_push(exact: Request) -> tuple[_Trial, int] | None:
    """With the size of its sample, or None if the solver is cheaper."""
    count, alpha = len(exact.queries), exact.walk.alpha
    epsilons = [eps for eps in EPSILONS if eps > least_eps(alpha)]
    if count <= FIRST_SAMPLE or exact.k == 0 or alpha == 1 or not epsilons:
        return None
    local = replace(exact, background=exact.walk.background(exact.factors))
    trials = [_Trial(replace(local, walk=local.walk.pushing(eps))) for eps in epsilons]
    sample = np.random.default_rng(0).choice(count, min(count, LARGEST_SAMPLE), replace=False)
    truths, size = [_solve(exact, sample[:FIRST_SAMPLE])], FIRST_SAMPLE
    if not truths[0].lengths.any():  # the sample says nothing
        return None
    exact_work = exact.walk.exact_work()
    while True:
        passed, doubted = None, []
        for trial in trials:
            trial.run(truths)
            if trial.work > exact_work:
                break
            if trial.share - trial.margin >= TARGET:
                passed = trial
                break
            if trial.share + trial.margin >= TARGET:
                doubted.append(trial)
        work = passed.work if passed else exact_work
        saving = count * (work - doubted[0].work) if doubted else 0
        cost = size * (exact_work + work + sum(trial.work for trial in doubted))
        if cost >= SAMPLING_PART * saving or 2 * size > len(sample):
            return (passed, size) if passed else None
        truths.append(_solve(exact, sample[size : 2 * size]))
        trials, size = trials[trials.index(doubted[0]) :], 2 * size


def _pairs(rows: Rows) -> NodeLists:
    """The rows' entries, each as one number that holds its row and its node."""
    lists = NodeLists(offsets_of(rows.lengths), rows.nodes, rows.scores)
    return replace(lists, nodes=lists.owners() << 32 | rows.nodes)


def _solve(exact: Request, queries: np.ndarray) -> _Truth:
    longer = replace(exact, k=min(exact.k + MOST_TIES, exact.walk.graph.num_nodes), by_node=False)
    parts = [longer.rows(queries[part]) for part in exact.walk.batches(len(queries), False)]
    lengths, nodes, scores = (np.concatenate([part[i] for part in parts]) for i in range(3))
    pairs, wanted = _pairs(Rows(lengths, nodes, scores)), np.minimum(lengths, exact.k)
    last = scores[(pairs.offsets[:-1] + wanted - 1).repeat(lengths)]
    return _Truth(queries, wanted, pairs.nodes[scores >= TIE * last])
