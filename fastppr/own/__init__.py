"""Predicting classes, numbers or tags on your own files, arrays, data frames or PyG `Data`."""

from fastppr.own.job import Result, fit, predict, train
from fastppr.own.member import Compared
from fastppr.own.model import Model
from fastppr.own.outputs import Predictions
from fastppr.own.scores import HeldOut, HeldOutTags, HeldOutValues
from fastppr.reading import Options, OwnGraph, load

__all__ = [
    "Compared",
    "HeldOut",
    "HeldOutTags",
    "HeldOutValues",
    "Model",
    "Options",
    "OwnGraph",
    "Predictions",
    "Result",
    "fit",
    "load",
    "predict",
    "train",
]
