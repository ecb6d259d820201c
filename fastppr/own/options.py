"""What a user can say about their files. Each field is also a command-line flag."""

from collections.abc import Sequence
from dataclasses import dataclass

ROLES = ("edges", "labels", "features")
SEPARATORS = {"tab": "\t", "semicolon": ";", "comma": ",", "pipe": "|", "space": " "}


@dataclass(frozen=True)
class Options:
    """The defaults read what is unambiguous and refuse the rest.

    A column is given by its name or by its number, counted from 1.
    """

    directed: bool = False
    edge_columns: Sequence[str | int] = ()  # source, target and perhaps weight
    label_columns: Sequence[str | int] = ()  # id and label
    feature_id: str | int | None = None
    ignore_columns: Sequence[str | int] = ()  # of the features
    unlabelled: Sequence[str] | None = None  # the labels that mean "not known"
    as_typed: bool = False  # accept names that differ only as "red" and "Red" do
    header: Sequence[str] = ()  # the roles whose file has a header
    no_header: Sequence[str] = ()
    separator: str | None = None  # a key of SEPARATORS
    comment: str | None = None  # what a comment line starts with; "" for no comments

    def __post_init__(self) -> None:
        lists = "edge_columns label_columns ignore_columns unlabelled header no_header"
        for name in lists.split():
            if isinstance(getattr(self, name), str):
                object.__setattr__(self, name, [getattr(self, name)])
        if len(self.edge_columns) not in (0, 2, 3):
            raise ValueError(
                f"--edge-columns takes SOURCE,TARGET[,WEIGHT], got {self.edge_columns}"
            )
        if len(self.label_columns) not in (0, 2):
            raise ValueError(f"--label-columns takes ID,LABEL, got {self.label_columns}")
        for role in (*self.header, *self.no_header):
            if role not in ROLES:
                raise ValueError(f"--header and --no-header take {', '.join(ROLES)}, got {role!r}")
            if role in self.header and role in self.no_header:
                raise ValueError(f"--header and --no-header both name {role}")
        if self.separator not in (None, *SEPARATORS):
            raise ValueError(f"--separator takes {', '.join(SEPARATORS)}, got {self.separator!r}")
