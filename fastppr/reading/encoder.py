"""Columns of any kind as one matrix of numbers. What is learned from them is plain data.

scikit-learn takes a second to load, so it is imported only when a column needs it.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastppr.reading.kinds import MAX_CATEGORIES

MEASURED, COUNTED = ("numbers", "booleans", "dates", "lists"), ("categories", "text")
MAX_WORDS = 10_000  # each becomes a feature
WORD = r"\w+"  # stored models depend on this


@dataclass(frozen=True)
class Column:
    """How one column of a table becomes features."""

    name: str
    kind: str = "numbers"
    words: Sequence[str] = ()  # the categories, or the vocabulary of a text
    weights: Sequence[float] = ()  # each word's inverse document frequency
    fill: Sequence[float] = ()  # the medians that replace an empty cell
    flagged: bool = False  # whether a further feature marks the empty cells

    @classmethod
    def fit(cls, name: str, kind: str, cells: np.ndarray) -> "Column | None":
        """Learn from the result of `read_cells`. A column that tells nothing gives None."""
        if kind == "categories":
            counts = Counter(cells[:, 0])
            common = sorted(counts, key=lambda word: (-counts[word], word))[:MAX_CATEGORIES]
            return cls(name, kind, sorted(common)) if len(common) > 1 else None
        if kind == "text":
            from sklearn.feature_extraction.text import TfidfVectorizer

            words = TfidfVectorizer(token_pattern=WORD, min_df=2, max_features=MAX_WORDS)
            try:
                words.fit(cells[:, 0])
            except ValueError:  # no word is in two rows
                return None
            return cls(name, kind, words.get_feature_names_out().tolist(), words.idf_.tolist())
        empty = np.isnan(cells).any(axis=1)
        if empty.all():
            return None
        medians = np.median(cells[~empty], axis=0)
        return cls(name, kind, fill=medians.tolist(), flagged=bool(empty.any()))

    def __str__(self) -> str:
        if self.kind in COUNTED:
            size = f"{len(self.words):,}"
            return f"text, with {size} words" if self.kind == "text" else f"{size} categories"
        kind = f"lists of {len(self.fill):,} numbers" if self.kind == "lists" else self.kind
        return f"{kind}, with the median in empty cells" if self.flagged else kind

    @property
    def feature_names(self) -> list[str]:
        if self.kind in COUNTED:
            return [f"{self.name}={word}" for word in self.words]
        items = [f"{self.name}[{at}]" for at in range(len(self.fill))]
        names = items if self.kind == "lists" else [self.name]
        return [*names, f"{self.name} is empty"] if self.flagged else names

    def encode(self, cells: np.ndarray) -> Any:
        """Features [rows + 1, k]. The last row is for the nodes that the table does not list."""
        if self.kind in COUNTED:
            from sklearn.feature_extraction.text import TfidfVectorizer
            from sklearn.preprocessing import OneHotEncoder

            cells = np.append(cells, [[""]], axis=0)
            if self.kind == "categories":
                one_hot = OneHotEncoder(categories=[list(self.words)], handle_unknown="ignore")
                return one_hot.fit_transform(cells)
            words = TfidfVectorizer(token_pattern=WORD, vocabulary=self.words, sublinear_tf=True)
            words.idf_ = np.array(self.weights)
            return words.transform(cells[:, 0])
        fill = np.array(self.fill or [np.nan], np.float32)
        if cells.shape[1] != len(fill) and not np.isnan(cells).all():
            raise ValueError(f"the model expects lists of {len(fill):,} numbers in {self.name!r}")
        cells = np.pad(cells, ((0, 1), (0, 0)), constant_values=np.nan)
        empty = np.isnan(cells)
        filled = np.where(empty, fill, cells)
        return np.c_[filled, empty.any(axis=1)] if self.flagged else filled


@dataclass(frozen=True)
class Encoder:
    """How a table became features [nodes, width], so that another can be read in the same way.

    >>> encoder = Encoder.of_numbers(2, ["age", "income"])
    >>> Encoder.from_state(encoder.state()).width
    2
    """

    width: int
    columns: Sequence[Column] = ()  # none for an array without names
    named: bool = False  # if not, the columns are taken by position
    flags_absent: bool = False  # whether a last feature marks the nodes that have no row

    @classmethod
    def of_numbers(cls, width: int, names: Sequence[str] | None = None) -> "Encoder":
        """For columns that are plain numbers without gaps."""
        return cls(width, [Column(name) for name in names or ()], bool(names))

    @property
    def feature_names(self) -> list[str]:
        names = [name for column in self.columns for name in column.feature_names]
        return [*names, "has no row"] if self.flags_absent else names

    @property
    def measured(self) -> np.ndarray | None:
        """Which features [width] have a unit; None unless there are categories or text."""
        if all(column.kind in MEASURED for column in self.columns):
            return None
        mask = np.zeros(self.width, bool)
        for column, features in self.places():
            if column.kind in MEASURED:
                mask[features.start : features.stop - column.flagged] = True
        return mask

    def places(self) -> Iterator[tuple[Column, slice]]:
        """Each column with its features. Those of an array without names are numbered from 1."""
        start = 0
        for column in self.columns or (Column(str(at + 1)) for at in range(self.width)):
            stop = start + len(column.feature_names)
            yield column, slice(start, stop)
            start = stop

    def encode(self, cells: Sequence[np.ndarray], rows: int) -> Any:
        """float32 [rows + 1, width], sparse if there are categories or text."""
        blocks = [column.encode(part) for column, part in zip(self.columns, cells, strict=True)]
        if self.flags_absent:
            blocks.append(np.arange(rows + 1)[:, None] == rows)
        if self.measured is None:
            return np.concatenate([block.T for block in blocks], dtype=np.float32).T
        return sp.hstack([sp.csr_array(block) for block in blocks], "csr", np.float32)

    def state(self) -> dict[str, Any]:
        """Everything about the encoder, ready for JSON."""
        columns = [{key: v for key, v in asdict(c).items() if v != ()} for c in self.columns]
        return vars(self) | {"columns": columns}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Encoder":
        columns = [Column(**column) for column in state["columns"]]
        encoder = cls(state["width"], columns, state["named"], state["flags_absent"])
        known = all(column.kind in MEASURED + COUNTED for column in columns)
        if not known or (columns and len(encoder.feature_names) != encoder.width):
            raise ValueError("the feature columns do not fit together")
        return encoder
