"""The one loop that repeats runs. It skips those that are stored, and runs small ones at once."""

import os
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch

from fastppr import training
from fastppr._core import memory
from fastppr.experiments.progress import Progress
from fastppr.experiments.sharing import Share, Size, shares
from fastppr.experiments.store import Record, Store
from fastppr.experiments.workers import WorkerDied, call_each


@dataclass(frozen=True, eq=False)
class Task:
    """One run. `function` gives its result, and `key` holds all that decides that result.

    Runs of one `name` take about equally long. A run that has a `size` may go to a worker process,
    so its function must pickle.
    """

    name: str
    number: int
    key: Record
    function: Callable[[], Record]
    size: Size | None = None


class Runner:
    """Keeps finished runs under `folder`/runs, if given a folder. Run r has the seed `seed` + r."""

    def __init__(
        self, folder: str | os.PathLike[str] | None, device: str = "cpu", seed: int = 0
    ) -> None:
        training.usable_device(device)
        self.device, self.seed = device, seed
        self._store = None if folder is None else Store(Path(folder, "runs"))

    @property
    def folder(self) -> Path:
        assert self._store is not None
        return self._store.folder.parent

    def complete(self, tasks: Sequence[Task]) -> list[Record]:
        """The result of each task. One that ran in a worker says among how many, as `at_once`."""
        if self._store is not None:
            self._store.folder.mkdir(parents=True, exist_ok=True)  # Fail before the work.
        results = {task: result for task in tasks if (result := self._stored(task)) is not None}
        missing = sorted((task for task in tasks if task not in results), key=lambda t: t.number)
        progress = Progress([task.name for task in missing], finished=len(results))

        def finish(task: Task, result: Record, seconds: float) -> None:
            if self._store is not None:
                self._store.put(task.key, result)
            results[task] = result
            progress.advance(task.name, task.number, result, seconds)

        # Stored runs count too, so that an interruption changes no other run's threads.
        sizes = {task: task.size for task in tasks if task.size and self.device == "cpu"}
        shared = shares(sizes, torch.get_num_threads(), memory.limit())
        for share in dict.fromkeys(map(shared.get, missing)):
            group = [task for task in missing if shared.get(task) == share]
            if share is not None:
                self._in_workers(group, share, finish)
            else:
                for task in group:
                    finish(task, *self._timed(task))
        return [results[task] for task in tasks]

    def _stored(self, task: Task) -> Record | None:
        return None if self._store is None else self._store.get(task.key)

    def _timed(self, task: Task, **remarks: int) -> tuple[Record, float]:
        start = time.perf_counter()
        result = self._stored(task)  # Another process may have got here first.
        if result is None:
            result = task.function() | remarks
        return result, time.perf_counter() - start

    def _in_workers(
        self, tasks: list[Task], share: Share, finish: Callable[[Task, Record, float], None]
    ) -> None:
        """If a worker dies, half as many take up the tasks that are left."""
        at_once, left = min(share.at_once, len(tasks)), dict(enumerate(tasks))
        calls = [partial(self._timed, task, at_once=at_once) for task in tasks]
        try:
            with closing(call_each(calls, at_once, share.threads)) as answers:
                for position, answer in answers:
                    finish(left.pop(position), *answer)
        except WorkerDied as error:
            if at_once == 1:
                raise
            print(f"{error}; runs now go {at_once // 2} at a time", file=sys.stderr)
            self._in_workers(list(left.values()), Share(at_once // 2, share.threads), finish)
