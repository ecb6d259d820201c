"""Checking, timing, memory and printing."""

import ctypes
import statistics
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor

from fastppr.experiments.cost import watch_peak
from fastppr.experiments.markdown import table_row

Call = Callable[[], Any]


def with_backward(layer: Callable[[Tensor], Tensor], h: Tensor, *others: Tensor) -> Call:
    """A call that returns layer(h) and its gradients to `h` and `others`."""
    h = h.detach().requires_grad_()
    grad = torch.randn(h.shape, generator=torch.Generator().manual_seed(1)).to(h)

    def call() -> tuple[Tensor, ...]:
        z = layer(h)
        return z.detach(), *torch.autograd.grad(z, (h, *others), grad)

    return call


def check(calls: dict[str, Call], tolerance: float = 1e-4) -> None:
    """Stops the run unless every call returns what the first one does."""

    def results(call: Call) -> tuple[Tensor, ...]:
        found = call()
        return found if isinstance(found, tuple) else (found,)

    first, *others = calls
    expected = results(calls[first])
    for name in others:
        for got, wanted in zip(results(calls[name]), expected, strict=True):
            error = float((got - wanted).norm() / wanted.norm())
            if not error < tolerance:
                raise SystemExit(f"{name} differs from {first} by {error:.1e}")


def once(call: Call, repeats: int = 1) -> float:
    """Milliseconds for one call."""
    wait = torch.cuda.synchronize if torch.cuda.is_initialized() else lambda: None
    wait()
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    wait()
    return (time.perf_counter() - start) * 1000 / repeats


def race(calls: dict[str, Call], rounds: int = 7) -> dict[str, float]:
    """Each call's milliseconds in its best round.

    The calls take turns, so that each gets its share of the machine's fast spells.
    """
    first = {name: once(call) for name, call in calls.items()}
    # Slow calls average their own noise, and their first time counts.
    turns = {name: rounds if ms < 3000 else 2 if ms < 20_000 else 0 for name, ms in first.items()}
    times = {name: [] if ms < 3000 else [ms] for name, ms in first.items()}
    for turn in range(rounds):
        for name, call in calls.items():
            if turn < turns[name]:
                times[name].append(once(call, max(1, int(40 / first[name]))))
    return {name: min(found) for name, found in times.items()}


def peak_mib(call: Call, device: str = "cpu") -> float:
    """How far one call raises memory use, results included. It needs Linux."""

    def measure() -> float:
        ctypes.CDLL(None).malloc_trim(0)
        growth = watch_peak(device)
        call()
        return growth()

    if device != "cpu":
        return measure()
    ctypes.CDLL(None).mallopt(-8, 1)  # M_ARENA_MAX: only the main arena is trimmed in full
    with ThreadPoolExecutor(1) as pool:  # a new thread has no scratch from earlier calls
        return pool.submit(measure).result()


def bytes_per_ms(footprint: int, device: str) -> float:
    """Bandwidth, reads plus writes, of streaming through `footprint` bytes."""
    x = torch.ones(max(footprint, 2**21) // 4, device=device)
    return 2 * x.nbytes / min(once(lambda: x.mul_(1.0), 5) for _ in range(7))


class Table:
    """Prints Markdown as the rows arrive. Columns whose names end in × get a geometric mean."""

    def __init__(self, *columns: str) -> None:
        self.columns, self.rows = columns, []
        print()
        self._print(columns)
        self._print(["---"] * len(columns))

    def add(self, *cells: Any) -> None:
        self.rows.append(cells)
        self._print(cells)

    def summarise(self) -> None:
        for label, reduce in (("geometric mean", statistics.geometric_mean), ("least", min)):
            columns = zip(self.columns, zip(*self.rows, strict=True), strict=True)
            cells = [reduce(values) if name.endswith("×") else "" for name, values in columns]
            self._print([label, *cells[1:]])

    @staticmethod
    def _print(cells: Iterable[Any]) -> None:
        def text(cell: Any) -> str:
            if isinstance(cell, float):
                return (
                    f"{cell:,.0f}"
                    if cell >= 100
                    else f"{cell:.1f}"
                    if cell >= 10
                    else f"{cell:.2f}"
                )
            return f"{cell:,}" if isinstance(cell, int) else str(cell)

        print(table_row([text(cell) for cell in cells]), flush=True)
