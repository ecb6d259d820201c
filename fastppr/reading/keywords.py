"""What a user can say about their files. Each field is also a command-line flag."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

from fastppr._arguments import argument

ROLES = ("edges", "labels", "features", "ids")  # the last is a list of nodes, such as seeds
TASKS = CLASSIFICATION, REGRESSION, MULTILABEL = "classification", "regression", "multilabel"
SEPARATORS = {"tab": "\t", "semicolon": ";", "comma": ",", "pipe": "|", "space": " "}
_CHOICES = {
    "edges": ("edge_columns",),
    "labels": ("label_columns", "split_column"),
    "features": ("feature_id", "ignore_columns", "category_columns"),
}


@dataclass(frozen=True)
class Options:
    """How to read. A column is given by its name or by its number, counted from 1.

    >>> Options(edge_columns=["buyer", "seller"], header="edges").header
    ['edges']
    """

    directed: bool = False
    edge_columns: Sequence[str | int] = ()  # source, target and perhaps weight
    label_columns: Sequence[str | int] = ()  # id and label
    feature_id: str | int | None = None
    ignore_columns: Sequence[str | int] = ()  # of the features
    unlabelled: Sequence[str] | None = None  # the labels that mean "not known"
    as_typed: bool = False  # accept ids and labels that look like mistakes
    header: Sequence[str] = ()  # the roles whose file has a header
    no_header: Sequence[str] = ()
    separator: str | None = None  # a key of SEPARATORS
    comment: str | None = None  # what a comment line starts with; "" for no comments
    encoding: Sequence[str] = ()  # "cp1252" for every text file, or "labels=cp1252" for one
    decimal: str | None = None  # "point" or "comma"
    category_columns: Sequence[str | int] = ()  # features whose numbers are codes
    split_column: str | int | None = None  # of the labels: train, validation or test
    keep_columns: Sequence[str | int] = ()  # real features, although they give the labels away
    bipartite: bool | None = None  # sources and targets are two kinds of node, each with its ids
    task: str | None = None  # one of TASKS; by default classification, if the labels look like it

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(value, str | int) and (field.default == () or field.name == "unlabelled"):
                object.__setattr__(self, field.name, [value])
        for name, counts in (("edge_columns", (2, 3)), ("label_columns", (2,))):
            if len(columns := getattr(self, name)) not in (0, *counts):
                wanted = " or ".join(map(str, counts))
                raise ValueError(f"{argument(name)} takes {wanted} columns, got {columns}")
        if both := set(self.header) & set(self.no_header):
            names = f"{argument('header')} and {argument('no_header')}"
            raise ValueError(f"{names} both name {min(both)}")
        for name, given, allowed in (
            ("header", self.header, ROLES),
            ("no_header", self.no_header, ROLES),
            ("encoding", [entry.split("=")[0] for entry in self.encoding if "=" in entry], ROLES),
            ("separator", [self.separator], SEPARATORS),
            ("task", [self.task], TASKS),
            ("decimal", [self.decimal], ("point", "comma")),
        ):
            if wrong := set(given) - {None, *allowed}:
                choices = ", ".join(allowed)
                raise ValueError(f"{argument(name)} takes {choices}, got {wrong.pop()!r}")

    @property
    def comment_markers(self) -> tuple[str, ...]:
        if self.comment is None:
            return ("#", "%")
        return (self.comment,) if self.comment else ()

    def chosen(self, role: str) -> list[tuple[str, str | int]]:
        """The columns that were chosen in the table of a role, each after its keyword."""
        given = [(name, getattr(self, name)) for name in _CHOICES.get(role, ())]
        lists = [(name, [v] if isinstance(v, str | int) else v or ()) for name, v in given]
        return [(name, column) for name, columns in lists for column in columns]

    def encoding_of(self, role: str) -> str:
        entries = (entry.rpartition("=") for entry in self.encoding)
        by_role = {owner: name for owner, _, name in entries}
        return by_role.get(role) or by_role.get("") or "utf-8"
