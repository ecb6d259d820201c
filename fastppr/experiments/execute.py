"""One run of a recipe: split the nodes, enlarge the training set if asked, train and test."""

from collections.abc import Callable

from fastppr import data, training
from fastppr.experiments.recipe import Recipe
from fastppr.training.pseudo_labels import enlarge


def execute(
    problem: training.Problem,
    recipe: Recipe,
    number: int,
    first_seed: int = 0,
    on_epoch: Callable[[], object] | None = None,
) -> tuple[data.Split, training.Run]:
    """The split without its pseudo-labels, and the run, whose seed is `first_seed + number`."""
    if recipe.label_rate is None:
        split = data.paper_split(problem.dataset, number, per_class=recipe.per_class)
    else:
        split = data.label_rate_split(problem.dataset, recipe.label_rate, number)
    settings, seed = recipe.settings, first_seed + number
    used, labels = split, None
    if recipe.pseudo_labels:
        used, labels = enlarge(
            problem, settings, split, recipe.pseudo_labels, seed, on_epoch=on_epoch
        )
    run = training.train_and_test(problem, settings, used, seed, labels=labels, on_epoch=on_epoch)
    return split, run
