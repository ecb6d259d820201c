"""Datasets for node classification, the papers' preprocessing and their splits."""

from fastppr.data.dataset import Dataset, normalize_rows, preprocess, undirected
from fastppr.data.named import NAMES, load
from fastppr.data.npz import read_npz
from fastppr.data.splits import SPLIT_SEEDS, Split, label_rate_split, paper_split

__all__ = [
    "NAMES",
    "SPLIT_SEEDS",
    "Dataset",
    "Split",
    "label_rate_split",
    "load",
    "normalize_rows",
    "paper_split",
    "preprocess",
    "read_npz",
    "undirected",
]
