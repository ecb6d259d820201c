"""The training loop, for any torch module that maps its inputs to logits [N, classes]."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fastppr._core.checks import node_selection
from fastppr.settings import Settings
from fastppr.training.epoch import Epoch, Loss
from fastppr.training.schedule import block_length, captured, run_epochs
from fastppr.training.snapshots import restore_snapshot, take_snapshot, tensors_of
from fastppr.training.stopping import EarlyStopping

Integers = Tensor | np.ndarray | Sequence[int]


@dataclass(frozen=True)
class Fit:
    """What `fit` did. `best_epoch` counts from 1, and `seconds` leaves out the set-up.

    >>> Fit(epochs=250, best_epoch=140, seconds=1.0).best_epoch
    140
    """

    epochs: int
    best_epoch: int
    seconds: float


def fit(
    model: nn.Module,
    inputs: Sequence[Any],
    labels: Integers,
    train: Integers,
    stopping: Integers | None = None,
    settings: Settings | None = None,
    on_epoch: Callable[[], object] | None = None,
    *,
    deadline: float = math.inf,
    average: bool = False,
    rule: EarlyStopping | None = None,
    criterion: Loss = nn.functional.cross_entropy,
) -> Fit:
    """Train `model(*inputs)` in place, and leave it in evaluation mode with its best weights.

    Args:
        model: Any module that `torch.optim.Adam` can train and that returns logits [N, classes].
        labels: Class ids [N]. They are read only at `train` and `stopping`.
        train: Node ids, or a boolean mask [N].
        stopping: The nodes that decide when to stop and which epoch to keep. With
            `settings.stopping` "none" there must be none, and the last weights stay.
        settings: How to train. The fields that describe a network belong to `models.build`.
        on_epoch: Called after each epoch, as for a progress bar.
        deadline: A reading of `time.monotonic()`. The epoch that passes it is the last.
        average: Whether to judge and keep a running mean of the last ten or so epochs' weights,
            which evens out the noise of dropout.
        rule: When to stop, in place of the rule that `settings` describes.
        criterion: The mean loss of logits [M, classes] for the items [M] of `labels`.

    >>> import torch
    >>> from fastppr.settings import settings_for
    >>> x, labels = torch.eye(4), torch.tensor([0, 1, 0, 1])
    >>> model, settings = torch.nn.Linear(4, 2), settings_for(stopping="none", max_epochs=100)
    >>> fit(model, (x,), labels, train=[0, 1, 2, 3], settings=settings).epochs
    100
    >>> predict(model, (x,)).argmax(1)
    tensor([0, 1, 0, 1])
    """
    settings = settings or Settings()
    if not any(parameter.requires_grad for parameter in model.parameters()):
        raise ValueError("the model has no parameters to train")
    labels = torch.as_tensor(labels, device=next(model.parameters()).device)
    if labels.ndim != 1 or labels.is_floating_point() or labels.is_complex():
        raise ValueError(f"labels must be class ids [N], got {labels.dtype} {list(labels.shape)}")
    labels = labels.long()
    watched = _stopping_nodes(stopping, labels, settings)
    train = labelled_nodes("train", train, labels)
    if rule is not None and watched is None:
        raise ValueError('a rule was given, but the settings have stopping="none"')
    usual = EarlyStopping(settings.patience, watch_accuracy=settings.stopping == "paper")
    rule = replace(rule or usual)  # The copy has seen no epoch.
    if any(map(nn.parameter.is_lazy, tensors_of(model).values())):
        predict(model, inputs)  # The first pass gives lazy parameters their shapes.
    epoch = Epoch(model, inputs, labels, train, watched, settings, rule, average, criterion)
    step = captured(epoch, inputs, labels.device) if epoch.capturable else epoch

    results = run_epochs(step, epoch.judged, settings.max_epochs, block_length(model, rule.every))
    start, best = time.perf_counter(), None
    for epochs, ((accuracy, loss), snapshot) in enumerate(results, 1):
        if not math.isfinite(loss):
            raise ValueError(
                f"the loss is {loss} at epoch {epochs}: lower the learning rate, "
                "or check that the features are finite and of moderate size"
            )
        was_judged = watched is not None and epochs % rule.every == 0
        if was_judged and rule.observe(accuracy, loss):
            best, best_epoch = snapshot or take_snapshot(epoch.judged), epochs
        if on_epoch is not None:
            on_epoch()
        if rule.exhausted or time.monotonic() > deadline:
            break
    if best is None:  # No epoch was judged, so the last one stays.
        best, best_epoch = snapshot or take_snapshot(epoch.judged), epochs
    seconds = time.perf_counter() - start
    restore_snapshot(model, best)
    model.eval()
    return Fit(epochs, best_epoch, seconds)


@torch.no_grad()
def predict(model: nn.Module, inputs: Sequence[Any]) -> Tensor:
    """The logits [N, classes] of all nodes. Puts the model in evaluation mode.

    >>> import torch
    >>> predict(torch.nn.Linear(4, 2), (torch.ones(10, 4),)).shape
    torch.Size([10, 2])
    """
    return model.eval()(*inputs)


def _stopping_nodes(nodes: Integers | None, labels: Tensor, settings: Settings) -> Tensor | None:
    given = nodes is not None and len(nodes) > 0
    if settings.stopping == "none":
        if given:
            raise ValueError('stopping nodes were given, but the settings have stopping="none"')
        return None
    if nodes is None or not given:
        raise ValueError(
            'there are no stopping nodes; stopping="none" in the settings trains without any'
        )
    return labelled_nodes("stopping", nodes, labels)


def labelled_nodes(name: str, nodes: Integers, labels: Tensor) -> Tensor:
    """The ids that `nodes` selects. There must be some, and each must have a label."""
    ids = node_selection(name, nodes, len(labels), labels.device)
    if len(ids) == 0:
        raise ValueError(f"there are no {name} nodes")
    unlabelled = ids[labels[ids] < 0]
    if len(unlabelled):
        raise ValueError(f"{name} holds node {unlabelled[0]}, which has no label")
    return ids
