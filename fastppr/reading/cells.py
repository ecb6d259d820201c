"""A column of values in the type that they came in, and the text by which files are joined."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

# What other programs write for a missing value. The further ones can be names or classes.
MISSING = {"?", "n/a", "#n/a", "<na>", "\\n", "nan", "null", "unknown", "unlabeled", "unlabelled"}
EMPTY = MISSING | {"", "na", "none", "-"}
FAILED_FORMULAS = {"#div/0!", "#name?", "#null!", "#num!", "#ref!", "#value!", "#spill!", "#calc!"}


@dataclass(frozen=True, eq=False)
class Cells:
    given: pa.ChunkedArray | np.ndarray  # the latter holds Python's objects
    spelling: pa.ChunkedArray | None = None  # the text, where the source has its own
    categorical: bool = False

    @classmethod
    def of(cls, values: Any) -> "Cells":
        """From a list, a series, or an array of NumPy or Arrow."""
        if isinstance(values, list | tuple):
            return cls(np.fromiter(values, object, len(values)))
        categorical = isinstance(getattr(values, "dtype", None), pd.CategoricalDtype)
        if not pd.api.types.is_object_dtype(values.dtype.categories if categorical else values):
            with suppress(pa.ArrowException, TypeError):
                column = _chunked(values)
                categorical = pa.types.is_dictionary(column.type)
                if "extension<pandas" not in str(column.type):  # its periods and intervals
                    return cls(_plain(column), None, categorical)
        return cls(np.asarray(values, object), None, categorical)

    @classmethod
    def joined(cls, parts: Sequence["Cells"]) -> "Cells":
        """End to end. Different types become objects, since a common one could round."""
        arrays = [part.given for part in parts if isinstance(part.given, pa.ChunkedArray)]
        if len(arrays) == len(parts) and len({array.type for array in arrays}) == 1:
            return cls(pa.chunked_array([c for a in arrays for c in a.chunks], arrays[0].type))
        return cls(np.concatenate([part.objects for part in parts]))

    def __len__(self) -> int:
        return len(self.given)

    def __getitem__(self, rows: slice | np.ndarray) -> "Cells":
        """The rows of a slice, or at some positions."""

        def pick(values: Any) -> Any:
            return values[rows] if isinstance(rows, slice) else values.take(rows)

        spelling = None if self.spelling is None else pick(self.spelling)
        return Cells(pick(self.given), spelling, self.categorical)

    @property
    def objects(self) -> np.ndarray:
        if isinstance(self.given, np.ndarray):
            return self.given
        return np.fromiter(self.given.to_pylist(), object, len(self))

    def to_pandas(self) -> pd.Series:
        if isinstance(self.given, np.ndarray):
            return pd.Series(self.given).infer_objects()
        return self.given.to_pandas()

    @cached_property
    def typed(self) -> pa.ChunkedArray:
        """In the Arrow type that holds them all, or else as text. None and NaN are null."""
        if isinstance(self.given, pa.ChunkedArray):
            return self.given
        with suppress(pa.ArrowException, OverflowError):
            column = _chunked(self.given)
            if not pa.types.is_temporal(column.type):
                return column
            # Arrow would cut a time to its day, and take a number among dates for one of them.
            if len(set(map(type, self.given[column.is_valid()]))) == 1:
                return column
        return spelled(self.given)

    @property
    def is_text(self) -> bool:
        return self.typed.type in (pa.string(), pa.large_string())

    @property
    def came_as_text(self) -> bool:
        """Unlike `is_text`, this is false for objects that Arrow has no type for."""
        if isinstance(self.given, np.ndarray):
            return pd.api.types.infer_dtype(self.given) == "string"
        return self.is_text

    @cached_property
    def text(self) -> pa.ChunkedArray:
        """Strings, which are empty where a value is missing."""
        values = self.typed if self.spelling is None else self.spelling
        if pa.types.is_floating(values.type):  # one missing value turns integers into these
            wide = values.cast(pa.float64())
            whole = pc.and_(pc.equal(wide, pc.floor(wide)), pc.less(pc.abs(wide), 2.0**53))
            values = wide.cast(pa.int64()) if pc.all(whole).as_py() else values
        if not (pa.types.is_nested(values.type) or isinstance(values.type, pa.BaseExtensionType)):
            with suppress(pa.ArrowException):
                return values.cast(pa.string()).fill_null("")
        return spelled(values.to_pylist()).fill_null("")

    @cached_property
    def sample(self) -> list[str]:
        """The first values that are not missing, as text."""
        return [text for text in self[:100].text.to_pylist() if text.casefold() not in EMPTY]

    def encoded(self) -> tuple[np.ndarray, "Cells"]:
        """Each cell's position among the distinct ones, -1 if missing, and those as they appear."""
        if self.spelling is None:
            with suppress(TypeError, pa.ArrowNotImplementedError):  # lists cannot be hashed
                return _encoded(self.given)
        codes, _ = _encoded(self.text)
        return codes, self[np.unique(codes, return_index=True)[1]]


def spelled(values: Iterable[Any]) -> pa.ChunkedArray:
    """What Python prints for each value."""
    texts = [None if pd.isna(value) is True else str(value) for value in values]
    return pa.chunked_array([texts], pa.string())


def as_given(names: np.ndarray, sources: Sequence[Cells]) -> Cells:
    """The ids that these strings stand for, if the typed `sources` account for them all."""
    text = pa.chunked_array([names], pa.string())
    if sources:
        known = pa.chunked_array([chunk for source in sources for chunk in source.text.chunks])
        if not (places := pc.index_in(text, known)).null_count:
            return Cells(Cells.joined(sources)[places.to_numpy()].given, text)
        with suppress(pa.ArrowException):  # some ids are only in a text file
            if (cast := Cells(text.cast(sources[0].typed.type))).text == text:
                return cast
    return Cells(text)


def _chunked(values: Any) -> pa.ChunkedArray:
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        values = pa.array(values, from_pandas=True)
    return values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray | np.ndarray:
    """With null for NaN, and without dictionaries and views, which few functions take."""
    if pa.types.is_floating(column.type) and pc.any(pc.is_nan(column)).as_py():
        return pc.if_else(pc.is_nan(column), None, column)
    if pa.types.is_dictionary(column.type):
        values = column.type.value_type
        values = pa.large_string() if pa.types.is_string_view(values) else values
        return pa.chunked_array(
            [chunk.dictionary.cast(values).take(chunk.indices) for chunk in column.chunks], values
        )
    if pa.types.is_string_view(column.type):
        return column.cast(pa.large_string())
    return Cells(column).objects if "_view" in str(column.type) else column


def _encoded(values: pa.ChunkedArray | np.ndarray) -> tuple[np.ndarray, Cells]:
    if isinstance(values, np.ndarray):
        codes, distinct = pd.factorize(values)
        return codes, Cells(distinct)
    if _are_plain_integers(values):  # thrice as fast as text, and pandas needs the least memory
        codes, distinct = pd.factorize(values.cast(pa.int64()).to_numpy())
        return codes, Cells(_chunked(distinct).cast(values.type))
    encoded = values.combine_chunks().dictionary_encode()
    return encoded.indices.fill_null(-1).to_numpy(), Cells.of(encoded.dictionary)


def _are_plain_integers(values: pa.ChunkedArray) -> bool:
    """Whether these are strings that int64 holds and gives back unchanged."""
    is_text = values.type == pa.string() and not values.null_count
    if not (is_text and pc.all(pc.ascii_is_decimal(values)).as_py()):
        return False
    padded = pc.not_equal(values.filter(pc.starts_with(values, "0")), "0")
    return pc.max(pc.binary_length(values)).as_py() <= 18 and not pc.any(padded).as_py()
