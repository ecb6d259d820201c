"""Trains on the GPU, and runs by name the tests that prove its guarantees."""

import json
import os
import sys
from pathlib import Path

from . import cases
from .commands import TINY, attempt, code_block, pytest

TESTS = [
    "tests/core/test_gpu.py",
    "tests/core/test_gpu_interfaces.py",
    "tests/training/test_captured_training.py",
]
# Rounding differs between the devices, so two trainings agree only as two seeds do.
MOST_DIFFERENCE = 0.02


def dataset() -> str:
    """Cora-ML if it needs no download, and otherwise the generated demo."""
    at_hand = Path(os.environ.get("FASTPPR_DATA", "."), "cora_ml.npz").exists()
    return "cora_ml" if at_hand and not TINY else "demo"


def training_agrees() -> bool:
    length = ["--max-epochs", "5"] if TINY else ["--runs", "3"]
    train = [sys.executable, "-m", "fastppr", "train", dataset(), "--json", *length]
    accuracies = []
    print()
    for device in dict.fromkeys((cases.DEVICE, "cpu")):
        succeeded, text = attempt(*train, "--device", device, seconds=70)
        if not succeeded:
            print(f"Training on `{device}` **failed**:\n{code_block(text, 30)}")
            return False
        result = json.loads(next(line for line in text.splitlines() if line.startswith("{")))
        accuracies.append(result["accuracy"])
        print(
            f"- `fastppr train {dataset()} --device {device}` reaches {result['accuracy']:.2%}, "
            f"at {result['ms_per_epoch']:.2f} ms an epoch."
        )
    return max(accuracies) - min(accuracies) <= MOST_DIFFERENCE


def main() -> bool:
    cases.announce()
    agrees, few = training_agrees(), ["-k", "two_streams"] * TINY
    return pytest("-rA", "--show-capture=no", *TESTS, *few, seconds=300) and agrees


if __name__ == "__main__":
    sys.exit(not main())
