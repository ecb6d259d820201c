"""Node classification on your own files, arrays, data frames or PyG `Data`."""

from fastppr.own.holdout import HeldOut
from fastppr.own.job import Result, fit, predict, train
from fastppr.own.join import OwnGraph, load
from fastppr.own.model import Model
from fastppr.own.options import Options
from fastppr.own.outputs import Predictions

__all__ = [
    "HeldOut",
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
