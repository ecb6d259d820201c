"""One training loop for every model, the paper's protocol around it, and its statistics."""

from fastppr.training.loop import Fit, fit, predict
from fastppr.training.metrics import (
    Estimate,
    accuracy,
    bootstrap,
    f1,
    macro_f1,
    mean_interval,
    paired_t_test,
)
from fastppr.training.protocol import (
    Problem,
    Run,
    evaluate,
    model_inputs,
    train,
    train_and_test,
    usable_device,
)
from fastppr.training.stopping import EarlyStopping

__all__ = [
    "EarlyStopping",
    "Estimate",
    "Fit",
    "Problem",
    "Run",
    "accuracy",
    "bootstrap",
    "evaluate",
    "f1",
    "fit",
    "macro_f1",
    "mean_interval",
    "model_inputs",
    "paired_t_test",
    "predict",
    "train",
    "train_and_test",
    "usable_device",
]
