"""What a user can say about their files. Each field is also a command-line flag."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

ROLES = ("edges", "labels", "features")
SEPARATORS = {"tab": "\t", "semicolon": ";", "comma": ",", "pipe": "|", "space": " "}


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

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(value, str | int) and (field.default == () or field.name == "unlabelled"):
                object.__setattr__(self, field.name, [value])
        if len(self.edge_columns) not in (0, 2, 3):
            raise ValueError(f"--edge-columns takes 2 or 3 columns, got {self.edge_columns}")
        if len(self.label_columns) not in (0, 2):
            raise ValueError(f"--label-columns takes 2 columns, got {self.label_columns}")
        if both := set(self.header) & set(self.no_header):
            raise ValueError(f"--header and --no-header both name {min(both)}")
        for flag, given, allowed in (
            ("--header", self.header, ROLES),
            ("--no-header", self.no_header, ROLES),
            ("--encoding ROLE=", [e.split("=")[0] for e in self.encoding if "=" in e], ROLES),
            ("--separator", [self.separator], SEPARATORS),
            ("--decimal", [self.decimal], ("point", "comma")),
        ):
            if wrong := set(given) - {None, *allowed}:
                raise ValueError(f"{flag} takes {', '.join(allowed)}, got {wrong.pop()!r}")

    def encoding_of(self, role: str) -> str:
        names = dict(entry.rpartition("=")[::2] for entry in self.encoding)
        return names.get(role) or names.get("") or "utf-8"
