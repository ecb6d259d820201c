"""A line for each finished run, with the time that is left."""

import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean

from tqdm import tqdm

from fastppr.experiments.store import Record


class Progress:
    """Runs differ in cost a hundredfold, so each is predicted from others of its own name."""

    def __init__(self, names: Sequence[str], finished: int) -> None:
        self._left = Counter(names)
        self._costs: dict[str, list[float]] = defaultdict(list)  # in seconds of the whole machine
        self._total = finished + len(names)
        if finished:
            print(f"{finished} of {self._total} runs are already done", file=sys.stderr)

    def advance(self, name: str, number: int, result: Record, seconds: float) -> None:
        self._left[name] -= 1
        self._costs[name].append(seconds / result.get("at_once", 1))
        if self._total == 1:
            return
        score = f"accuracy {result['accuracy']:.2%}" if "accuracy" in result else "done"
        print(
            f"{self._total - self._left.total()}/{self._total} {name} run {number + 1}: {score} "
            f"in {seconds:.1f} s; about {tqdm.format_interval(self._seconds_left())} left",
            file=sys.stderr,
        )

    def _seconds_left(self) -> float:
        means = {name: fmean(costs) for name, costs in self._costs.items()}
        typical = fmean(means.values())
        return sum(count * means.get(name, typical) for name, count in self._left.items())
