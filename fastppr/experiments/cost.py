"""A model's time for an epoch, its parameters and its peak memory.

They are taken apart from the accuracy runs, which may have been resumed over days and under any
load, and afresh for every report.
"""

import contextlib
import re
import resource
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fastppr import data, models, training
from fastppr._core import device as devices
from fastppr.experiments import workers
from fastppr.settings import Settings
from fastppr.training.schedule import block_length

PYG_MODELS = ("appnp", "gcn", "gat")
SECONDS = 1.0  # how long to time epochs; longer is steadier
LEAST_READINGS = 7  # however slow the epochs are
MIB = 2**20
# Some operations make torch import its compiler, whose seconds and memory are no model's cost.
COMPILER = "torch._dynamo"


def measure_apart(
    dataset: data.Dataset, settings: Settings, device: str = "cpu", *, pyg: bool = False
) -> dict[str, float]:
    """`measure` in a new process, whose memory holds nothing from other models."""
    call = partial(measure, dataset, settings, device, pyg=pyg)
    try:
        [(_, costs)] = workers.call_each([call], 1, torch.get_num_threads(), device)
    except workers.WorkerDied as error:
        raise OSError(
            f"{error}, as it timed {settings.model} on {dataset.name}; "
            "--no-timing reports the finished runs without it"
        ) from None
    return costs


class _Enough(Exception):
    """Ends the training loop from its callback."""


def measure(
    dataset: data.Dataset, settings: Settings, device: str = "cpu", *, pyg: bool = False
) -> dict[str, float]:
    """`ms_per_epoch`, `setup_seconds`, `parameters` and `peak_mib` of our model or PyG's twin.

    An epoch is an update and an evaluation, and its time the median. Memory is `watch_peak`'s, from
    before the inputs are prepared.
    """
    import_module(COMPILER)
    torch.manual_seed(0)
    prepare: Any = training.model_inputs
    build = models.build
    if pyg:
        from fastppr.experiments import pyg_models

        prepare, build = pyg_models.inputs, pyg_models.build
    split = data.paper_split(dataset)
    peak_mib = watch_peak(device)
    inputs = prepare(dataset, device)
    model = build(settings, dataset.num_features, dataset.num_classes).to(device)
    block = block_length(model)  # a GPU reports epochs in blocks
    start, stamps = time.perf_counter(), []

    def on_epoch() -> None:
        stamps.append(time.perf_counter())
        if len(stamps) > LEAST_READINGS * block and stamps[-1] - stamps[0] > SECONDS:
            raise _Enough

    endless = replace(settings, max_epochs=sys.maxsize, patience=sys.maxsize)
    stopping = None if settings.stopping == "none" else split.stopping
    with contextlib.suppress(_Enough):
        training.fit(
            model, inputs, np.asarray(dataset.labels), split.train, stopping, endless, on_epoch
        )
    seconds = float(np.median(np.diff(stamps[::block])))
    return {
        "ms_per_epoch": 1000 * seconds / block,
        "setup_seconds": max(stamps[0] - start - seconds, 0.0),
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        "peak_mib": peak_mib(),
    }


def watch_peak(device: str = "cpu") -> Callable[[], float]:
    """A function that says by how many MiB the peak has since risen above the present use.

    On the CPU that is resident memory, and on a GPU what torch has allocated. Only Linux can
    forget the CPU's earlier peaks, so elsewhere this belongs in a new process.
    """
    if device != "cpu":
        growth = devices.watch_peak(torch.device(device))
        return lambda: growth() / MIB
    with contextlib.suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")  # lowers the peak to the present use
    before = _peak_resident_bytes()
    return lambda: (_peak_resident_bytes() - before) / MIB


def _peak_resident_bytes() -> int:
    if sys.platform == "linux":  # There getrusage would also count the parent's peak.
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # macOS counts in bytes.
