"""What the search among candidates yields, as plain data."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

READ_LABELS = ("propagation", "clamped propagation", "hops", "deep")  # kinds of member


@dataclass(frozen=True, eq=False)
class Member:
    """A model's probabilities are the softmax of its members' scores, each times its `factor`.

    `kind` names the function that computes the scores from `settings` and `weights`; see
    `fastppr.own.learn.scoring`. `factor_without_labels` serves where no labels reach, with
    the scores that the member gives when it is shown none. All five fields are stored in saved
    models, so their meaning is fixed.
    """

    kind: str
    settings: dict[str, Any] = field(default_factory=dict)
    weights: list[np.ndarray] = field(default_factory=list)
    factor: float = 1.0
    factor_without_labels: float = 1.0

    @property
    def reads_labels(self) -> bool:
        return self.kind in READ_LABELS or self.settings.get("labels", False)


@dataclass(frozen=True)
class Calibration:
    """How far a blend is believed. Saved models store these fields.

    At each of the `reaches`, the blend that reads labels has a `trust` from 0 to 1, and the scores
    of the mix are multiplied by a `boldness`. A margin is half the width of a number's interval.
    The share `doubt` of each prediction is given to scores of 0, as few labels prove little.
    """

    reaches: Sequence[float] = (1.0,)
    trust: Sequence[float] = (1.0,)
    boldness: Sequence[float] = (1.0,)
    margins: Sequence[float] = (0.0,)
    margin_without_labels: float = 0.0
    doubt: float = 0.0

    def at(self, reach: np.ndarray) -> list[np.ndarray]:
        """The trust, the boldness and the margin [N] of nodes with this `reach`."""
        logs = np.log(reach + 1e-40, dtype=float), np.log(self.reaches)
        curves = (self.trust, 0), (self.boldness, 1), (self.margins, self.margin_without_labels)
        return [np.where(reach > 0, np.interp(*logs, curve), alone) for curve, alone in curves]


@dataclass(frozen=True)
class Compared:
    """How one candidate did on the validation labels, and its `share` of the blend.

    `skill` is the share of the loss that it saves over knowing nothing about a node. It and
    `accuracy` are None if it was not tried or no label could be spared, and `remark` says which.

    >>> print(Compared("APPNP", 0.875, 0.4, skill=0.62))
    APPNP: skill 0.62, accuracy 87.5%, and 40% of the blend
    """

    name: str
    accuracy: float | None
    share: float = 0.0
    remark: str = ""
    skill: float | None = None

    def __str__(self) -> str:
        parts = [self.remark if self.skill is None else f"skill {self.skill:.2f}"]
        if self.accuracy is not None:
            parts.append(f"accuracy {self.accuracy:.1%}")
        if self.share:
            parts.append("chosen" if self.share == 1 else f"and {self.share:.0%} of the blend")
        return f"{self.name}: {', '.join(parts)}"
