"""Times the rule for launch settings against other settings, which must give the same bits."""

import sys
from functools import partial
from typing import Any

import torch

import fastppr
from fastppr import _C

from .. import measure
from . import cases

CHOICES = {
    "run": (1, 2, 4, 8, 16, 32),
    "turns": (0, 1, 2, 4, 8),
    "chunk": (4, 8, 32),
    "flight": (4, 8),
    "prefetch": (0, 1),
    "early": (0, 1),
}
LEGEND = """
Ten steps, forward, captured. Each setting of `csrc/cuda/schedule.h` is varied in turn, and keeps
its best value. A setting's cell lists each value with its time over the rule's. The last two graphs
are outside the suite."""


def sweep(graph: fastppr.Graph, width: int) -> list[Any]:
    h = torch.randn(graph.num_nodes, width, device=cases.DEVICE)

    def forced(**settings: int) -> measure.Call:
        _C.force_launch(**settings)  # a capture keeps the settings that it was made with
        try:
            return cases.captured(lambda: fastppr.appnp(h, graph))
        finally:
            _C.force_launch()

    rule, best, cells = forced(), {}, []
    for name, values in CHOICES.items():
        calls = {str(value): forced(**best, **{name: value}) for value in values}
        if not all(torch.equal(call(), rule()) for call in calls.values()):
            raise AssertionError(f"a value of {name} changed the result")
        ms = measure.race(calls | {"rule": rule}, min(cases.ROUNDS, 2))
        usual = ms.pop("rule")
        best[name] = int(min(ms, key=ms.__getitem__))
        cells.append(", ".join(f"{value}: {time / usual:.2f}" for value, time in ms.items()))
    return [1000 * usual, usual / min(ms.values()), *cells]


def main() -> bool:
    cases.announce()
    print(LEGEND)
    return cases.tabulate(
        cases.graphs(*cases.SUITE, *cases.UNSEEN),
        lambda edges: partial(sweep, cases.prepared(edges)),
        "the rule, µs",
        "the best's gain ×",
        *CHOICES,
    )


if __name__ == "__main__":
    sys.exit(not main())
