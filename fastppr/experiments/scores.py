"""Every score that a study reads from a trained model, so that the studies can share runs."""

import numpy as np
from scipy.sparse.csgraph import dijkstra

from fastppr import models
from fastppr.data import Split
from fastppr.experiments.recipe import FAR
from fastppr.settings import Settings
from fastppr.training import Problem, Run, accuracy, evaluate


def scores(problem: Problem, settings: Settings, split: Split, run: Run) -> dict[str, float]:
    """Scores from 0 to 1, on the test nodes unless said. One that has no nodes is left out.

    accuracy, f1
    tuning_accuracy     on the labelled nodes outside the split, which choices may rest on
    accuracy_at_D       on nodes D hops from the nearest training node; the last D is "or more"
    switched_accuracy   of APPNP without its propagation, or of an MLP with it
    """
    labelled = np.flatnonzero(problem.labels >= 0)
    groups = {"tuning_accuracy": np.setdiff1d(labelled, np.concatenate(split))}
    hops = dijkstra(problem.dataset.adjacency, indices=split.train, unweighted=True, min_only=True)
    for distance in range(1, FAR + 1):
        groups[f"accuracy_at_{distance}"] = split.test[hops[split.test].clip(max=FAR) == distance]

    result = {"accuracy": run.accuracy, "f1": run.f1}
    for name, nodes in groups.items():
        if len(nodes):
            result[name] = accuracy(run.predictions[nodes], problem.labels[nodes])
    if isinstance(run.model, models.APPNP):
        switched = run.model.predictor
    elif isinstance(run.model, models.MLP):
        switched = models.APPNP(run.model, settings.K, settings.alpha)
    else:
        return result
    return result | {"switched_accuracy": evaluate(problem, switched, run.fit, split.test).accuracy}
