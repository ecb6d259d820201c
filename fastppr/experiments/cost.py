"""A model's time for an epoch, parameters and peak memory, each measured in a process of its own.

They are taken apart from the accuracy runs, which may have been resumed over days and under any
load, and afresh for every report.
"""

import contextlib
import sys
import time
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from fastppr import data, models, training
from fastppr.experiments import workers
from fastppr.experiments.memory import watch_peak
from fastppr.settings import Settings
from fastppr.training.schedule import block_length

PYG_MODELS = ("appnp", "gcn", "gat")
SECONDS = 1.0  # how long to time epochs; longer is steadier
LEAST_READINGS = 7  # however slow the epochs are


def measure(
    dataset: data.Dataset, settings: Settings, device: str = "cpu", *, pyg: bool = False
) -> dict[str, float]:
    """`ms_per_epoch`, `setup_seconds`, `parameters` and `peak_mib` of our model or PyG's twin.

    An epoch is an update and an evaluation, and its time the median. Memory is the growth of the
    peak resident set from before the inputs are prepared or, on a GPU, torch's peak allocation.
    """
    with workers.Worker(device) as worker:
        worker.submit(partial(_measure, dataset, settings, device, pyg), torch.get_num_threads())
        try:
            return worker.result()
        except workers.WorkerDied as error:
            raise OSError(
                f"{error}, as it timed {settings.model} on {dataset.name}; "
                "--no-timing reports the finished runs without it"
            ) from None


class _Enough(Exception):
    """Ends the training loop from its callback."""


def _measure(dataset: data.Dataset, settings: Settings, device: str, pyg: bool) -> dict[str, float]:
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
