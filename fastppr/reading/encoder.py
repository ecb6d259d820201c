"""Columns of any kind as one matrix of numbers. What is learned from them is plain data.

scikit-learn takes a second to load, so it is imported only when a column needs it.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from fastppr.reading.kinds import COUNTED, MAX_CATEGORIES, MEASURED
from fastppr.reading.words import WORD_RULE, documents, folded

MAX_WORDS = 10_000  # each becomes a feature


@dataclass(frozen=True)
class Column:
    """How one column of a table becomes features."""

    name: str
    kind: str = "numbers"
    words: Sequence[str] = ()  # the categories, or the vocabulary of a text
    weights: Sequence[float] = ()  # each word's inverse document frequency
    fill: Sequence[float] = ()  # the medians that replace an empty cell
    flagged: bool = False  # whether a further feature marks the empty cells
    word_rule: int = 1  # how a text is split; models from before this field have the first rule

    @classmethod
    def fit(cls, name: str, kind: str, cells: np.ndarray) -> "Column | None":
        """Learn from the result of `read_cells`. A column that tells nothing gives None."""
        if kind == "categories":
            counts = Counter(folded(cells))
            common = sorted(counts, key=lambda word: (-counts[word], word))[:MAX_CATEGORIES]
            return cls(name, kind, sorted(common)) if len(common) > 1 else None
        if kind == "text":
            from sklearn.feature_extraction.text import TfidfVectorizer

            texts, split = documents(cells)
            tf_idf = TfidfVectorizer(analyzer=split, min_df=2, max_features=MAX_WORDS)
            try:
                tf_idf.fit(texts)
            except ValueError:  # no word is in two rows
                return None
            words = tf_idf.get_feature_names_out().tolist()
            return cls(name, kind, words, tf_idf.idf_.tolist(), word_rule=WORD_RULE)
        empty = np.isnan(cells)
        if empty.all():
            return None
        known = [item[~np.isnan(item)] for item in cells.T]
        medians = [float(np.median(values)) if len(values) else 0.0 for values in known]
        return cls(name, kind, fill=medians, flagged=bool(empty.any()))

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

    def unknown_share(self, cells: np.ndarray) -> float:
        """The share of new categories, or of empty cells in a column that had none."""
        if self.kind == "categories":
            return 1 - self.encode(cells)[:-1].sum() / len(cells)
        return 0.0 if self.kind == "text" or self.flagged else np.isnan(cells).mean()

    def encode(self, cells: np.ndarray) -> Any:
        """Features [rows + 1, k]. The last row is for the nodes that the table does not list."""
        if self.kind == "categories":
            places = {word: at for at, word in enumerate(folded(self.words))}
            codes, distinct = pd.factorize(np.append(cells, ""))
            found = np.array([places.get(word, -1) for word in folded(distinct)])[codes]
            rows = np.flatnonzero(found >= 0)
            return sp.csr_array(
                (np.ones(len(rows)), (rows, found[rows])), (len(found), len(self.words))
            )
        if self.kind == "text":
            from sklearn.feature_extraction.text import TfidfVectorizer

            texts, split = documents([*cells, ""], self.word_rule, self.words)
            tf_idf = TfidfVectorizer(analyzer=split, vocabulary=self.words, sublinear_tf=True)
            tf_idf.idf_ = np.array(self.weights)
            return tf_idf.transform(texts)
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
    table_width: int = 0  # of the table in training, with the ids and all that was left out

    @classmethod
    def of_numbers(cls, width: int, names: Sequence[str] | None = None) -> "Encoder":
        """For columns that are plain numbers without gaps."""
        return cls(width, [Column(name) for name in names or ()], bool(names))

    @property
    def feature_names(self) -> list[str]:
        names = [name for column in self.columns for name in column.feature_names]
        return [*names, "has no row"] if self.flags_absent else names

    @property
    def gap_features(self) -> list[int]:
        """The features that mark an empty cell or a node without a row."""
        names = enumerate(self.feature_names)
        return [at for at, name in names if name.endswith((" is empty", "=", "has no row"))]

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
        encoder = replace(cls(**state), columns=columns)
        known = all(column.kind in MEASURED + COUNTED for column in columns)
        if not known or (columns and len(encoder.feature_names) != encoder.width):
            raise ValueError("the feature columns do not fit together")
        return encoder
