"""What the search among candidates yields, as plain data."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Member:
    """A model's probabilities are the softmax of its members' scores, each times its `factor`.

    `kind` names the function that computes the scores from `settings` and `weights`; see
    `fastppr.own.learn.scoring`. `factor_without_labels` serves on a graph that the model's labels
    do not belong to. All five fields are stored in saved models, so their meaning is fixed.
    """

    kind: str
    settings: dict[str, Any] = field(default_factory=dict)
    weights: list[np.ndarray] = field(default_factory=list)
    factor: float = 1.0
    factor_without_labels: float = 1.0


@dataclass(frozen=True)
class Compared:
    """How one candidate did on the validation labels, and its `share` of the blend.

    `accuracy` is None if it was not tried or no label could be spared, and `remark` says which.

    >>> print(Compared("APPNP", 0.875, 0.4))
    APPNP: 87.5%, and 40% of the blend
    """

    name: str
    accuracy: float | None
    share: float = 0.0
    remark: str = ""

    def __str__(self) -> str:
        result = self.remark if self.accuracy is None else f"{self.accuracy:.1%}"
        if self.share == 1:
            return f"{self.name}: {result}, chosen"
        if self.share > 0:
            return f"{self.name}: {result}, and {self.share:.0%} of the blend"
        return f"{self.name}: {result}"
