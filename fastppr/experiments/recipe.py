"""What one run is made of. Free of torch, so that the command line can list the studies."""

from dataclasses import dataclass
from typing import NamedTuple

from fastppr.settings import Settings

FAR = 5  # test nodes this many hops or more from the training nodes are scored together


@dataclass(frozen=True)
class Recipe:
    """A model, its training, and where its labels come from.

    The split is Predict then Propagate's with `per_class` labels a class or, given a
    `label_rate`, that of Deeper Insights. Without `whole_graph`, only the largest component is
    used.
    """

    settings: Settings
    per_class: int = 20
    label_rate: float | None = None
    pseudo_labels: str | None = None
    whole_graph: bool = False


class Trial(NamedTuple):
    """Run number `run` of a recipe on a dataset, given by name or path.

    The number picks the split and the seed, so equal numbers pair the runs of different recipes.
    """

    dataset: str
    recipe: Recipe
    run: int
