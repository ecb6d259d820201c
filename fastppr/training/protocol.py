"""From a dataset and a split to a trained model and its test scores."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch
from torch import nn

from fastppr import Graph, SparseFeatures, models
from fastppr._core.device import device_names
from fastppr._features.feature_matrix import MOST_DENSITY
from fastppr.data import Dataset, Split
from fastppr.data.dataset import FeatureArray
from fastppr.models.mlp import Features
from fastppr.settings import Settings
from fastppr.training import metrics
from fastppr.training.loop import Fit, fit, labelled_nodes, predict


def model_inputs(dataset: Dataset, device: str | torch.device = "cpu") -> tuple[Features, Graph]:
    """The features [N, D] and the graph, as the models take them.

    >>> from fastppr import data
    >>> x, graph = model_inputs(data.load("demo"))
    >>> tuple(x.shape), graph.num_nodes
    ((2500, 500), 2500)
    """
    device = usable_device(device)
    if dataset.features is None or dataset.num_features == 0:
        raise ValueError(f"{dataset.name} has no node features")
    return prepared_features(dataset.features).to(device), Graph(dataset.adjacency).to(device)


def prepared_features(features: FeatureArray) -> Features:
    """In float32, as `SparseFeatures` if enough of them are zero, and else as a plain tensor."""
    sparse = sp.issparse(features)
    filled = sp.csr_array(features).nnz if sparse else np.count_nonzero(features)
    if filled <= MOST_DENSITY * math.prod(features.shape):
        return SparseFeatures(sp.csr_array(features, dtype=np.float32))
    dense = sp.csr_array(features).toarray() if sparse else features
    return torch.from_numpy(np.require(dense, np.float32, ["C", "W"]))


def usable_device(device: str | torch.device) -> torch.device:
    """`device`, or an error that lists the devices there are.

    >>> usable_device("cpu")
    device(type='cpu')
    """
    available = device_names()
    if str(device) not in available:
        raise ValueError(f"device '{device}' is not available: torch finds {', '.join(available)}")
    return torch.device(device)


class Problem:
    """A labelled dataset, prepared once on a device for any number of runs.

    >>> from fastppr import data
    >>> x, graph = Problem(data.load("demo")).inputs
    >>> graph.num_nodes
    2500
    """

    def __init__(self, dataset: Dataset, device: str | torch.device = "cpu") -> None:
        if dataset.labels is None:
            raise ValueError(f"{dataset.name} has no labels")
        if dataset.num_classes > dataset.num_nodes:
            raise ValueError(
                f"class ids must count from 0, but {dataset.name} has {dataset.num_nodes} nodes "
                f"and a class {dataset.num_classes - 1}"
            )
        self.dataset = dataset
        self.labels = dataset.labels
        self.inputs = model_inputs(dataset, device)
        self.device = torch.device(device)


@dataclass(frozen=True, eq=False)
class Run:
    """A trained model, its predicted class for every node [N], and its test scores.

    >>> from fastppr import data
    >>> problem = Problem(data.load("demo"))
    >>> split, settings = data.paper_split(problem.dataset), Settings(max_epochs=5)
    >>> train_and_test(problem, settings, split).predictions.shape
    (2500,)
    """

    model: nn.Module
    fit: Fit
    predictions: np.ndarray
    accuracy: float
    f1: float


def train(
    problem: Problem,
    settings: Settings,
    split: Split,
    seed: int = 0,
    *,
    labels: np.ndarray | None = None,
    on_epoch: Callable[[], object] | None = None,
) -> tuple[nn.Module, Fit]:
    """Seed torch, build the model of `settings`, and fit it to `labels` or else the dataset's.

    >>> from fastppr import data
    >>> problem = Problem(data.load("demo"))
    >>> split, settings = data.paper_split(problem.dataset), Settings(max_epochs=5)
    >>> model, fitted = train(problem, settings, split)
    >>> type(model).__name__, fitted.epochs
    ('APPNP', 5)
    """
    if not 0 <= seed < 2**63:
        raise ValueError(f"seed must be from 0 to 2^63 - 1, got {seed}")
    torch.manual_seed(seed)
    dataset = problem.dataset
    model = models.build(settings, dataset.num_features, dataset.num_classes).to(problem.device)
    labels = problem.labels if labels is None else labels
    stopping = None if settings.stopping == "none" else split.stopping
    return model, fit(model, problem.inputs, labels, split.train, stopping, settings, on_epoch)


def evaluate(problem: Problem, model: nn.Module, fitted: Fit, test: np.ndarray) -> Run:
    """Score a trained model against the true labels of the nodes `test`.

    >>> from fastppr import data
    >>> problem = Problem(data.load("demo"))
    >>> split, settings = data.paper_split(problem.dataset), Settings(max_epochs=5)
    >>> model, fitted = train(problem, settings, split)
    >>> 0 < evaluate(problem, model, fitted, split.test).accuracy < 1
    True
    """
    predictions = predict(model, problem.inputs).argmax(1).cpu().numpy()
    ids = labelled_nodes("test", test, torch.as_tensor(problem.labels)).numpy()
    pair = predictions[ids], problem.labels[ids]
    return Run(model, fitted, predictions, metrics.accuracy(*pair), metrics.f1(*pair))


def train_and_test(
    problem: Problem,
    settings: Settings,
    split: Split,
    seed: int = 0,
    *,
    labels: np.ndarray | None = None,
    on_epoch: Callable[[], object] | None = None,
) -> Run:
    """One run: `train`, then `evaluate` on the split's test nodes.

    >>> from fastppr import data
    >>> problem = Problem(data.load("demo"))
    >>> split, settings = data.paper_split(problem.dataset), Settings(max_epochs=5)
    >>> train_and_test(problem, settings, split).fit.epochs
    5
    """
    model, fitted = train(problem, settings, split, seed, labels=labels, on_epoch=on_epoch)
    return evaluate(problem, model, fitted, split.test)
