"""Progress and time left: a bar on a terminal, and a line for each run in a log."""

import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean

from tqdm import tqdm

from fastppr.experiments.recipe import Trial


class Progress:
    """Runs differ in cost a hundredfold, so each is predicted from others of its own recipe."""

    def __init__(self, trials: Sequence[Trial], finished: int) -> None:
        self._left = Counter(trial[:2] for trial in trials)
        self._seconds: dict[tuple, list[float]] = defaultdict(list)
        self._total = finished + len(trials)
        if finished:
            print(f"{finished} of {self._total} runs are already done", file=sys.stderr)
        self._bar = tqdm(
            total=self._total,
            initial=finished,
            bar_format="{n}/{total} |{bar}| {elapsed} {desc}",
            leave=False,
            disable=None,
        )

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *error: object) -> None:
        self._bar.close()

    def advance(self, trial: Trial, seconds: float) -> None:
        self._left[trial[:2]] -= 1
        self._seconds[trial[:2]].append(seconds)
        text = (
            f"{trial.dataset} {trial.recipe.settings.model} run {trial.run + 1} took "
            f"{seconds:.1f} s; about {tqdm.format_interval(self.seconds_left())} left"
        )
        if self._bar.disable:
            print(f"{self._total - self._left.total()}/{self._total} {text}", file=sys.stderr)
        else:
            self._bar.set_description_str(text, refresh=False)
            self._bar.update()

    def seconds_left(self) -> float:
        means = {kind: fmean(seconds) for kind, seconds in self._seconds.items()}
        typical = fmean(means.values())
        return sum(count * means.get(kind, typical) for kind, count in self._left.items())
