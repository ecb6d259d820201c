"""The one loop that repeats runs. It skips those that are stored, and runs small ones at once."""

import os
import sys
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import torch

from fastppr import training
from fastppr._core import memory
from fastppr.experiments.progress import Progress
from fastppr.experiments.sharing import Size, runs_at_once
from fastppr.experiments.store import Record, Store
from fastppr.experiments.workers import Worker, WorkerDied, answered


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
        """The result of each task. One that shared the machine says among how many, as `at_once`.

        Low run numbers go first, so that an interrupted experiment has some runs of everything.
        """
        results = {task: result for task in tasks if (result := self._stored(task)) is not None}
        missing = sorted((task for task in tasks if task not in results), key=lambda t: t.number)
        if self._store is not None:
            self._store.folder.mkdir(parents=True, exist_ok=True)  # Fail before the work.
        progress = Progress([task.name for task in missing], finished=len(results))

        def finish(task: Task, result: Record, start: float) -> None:
            if self._store is not None:
                self._store.put(task.key, result)
            results[task] = result
            progress.advance(task.name, task.number, result, time.perf_counter() - start)

        self._carry_out(missing, finish)
        return [results[task] for task in tasks]

    def _stored(self, task: Task) -> Record | None:
        return None if self._store is None else self._store.get(task.key)

    def _carry_out(self, tasks: list[Task], finish: Callable[[Task, Record, float], None]) -> None:
        """Start each task as soon as its share of the machine is free."""
        threads = torch.get_num_threads()
        sizes = [task.size if self.device == "cpu" else None for task in tasks]
        at_once = dict(zip(tasks, runs_at_once(sizes, threads, memory.limit()), strict=True))
        waiting, free = deque(tasks), Fraction(1)
        idle: list[Worker] = []
        busy: dict[Worker, tuple[Task, int, float]] = {}
        with ExitStack() as workers:
            while waiting or busy:
                if waiting and free * (count := at_once[waiting[0]]) >= 1:
                    task, start = waiting.popleft(), time.perf_counter()
                    if (result := self._stored(task)) is not None:  # by another process
                        finish(task, result, start)
                    elif count == 1:
                        finish(task, task.function(), start)
                    else:
                        worker = idle.pop() if idle else workers.enter_context(Worker())
                        worker.submit(task.function, threads // count)
                        busy[worker] = task, count, time.perf_counter()
                        free -= Fraction(1, count)
                    continue
                for worker in answered(busy):
                    task, count, start = busy.pop(worker)
                    free += Fraction(1, count)
                    try:
                        finish(task, worker.result() | {"at_once": count}, start)
                        idle.append(worker)
                    except WorkerDied as error:
                        print(f"{error}; the other runs go one at a time", file=sys.stderr)
                        at_once = dict.fromkeys(tasks, 1)
                        waiting.appendleft(task)
