"""Trains on the GPU, and runs by name the tests that prove its guarantees."""

import json
import os
import sys
from pathlib import Path

import torch

from . import cases
from .commands import TINY, attempt, code_block, pytest

TESTS = [
    "tests/core/test_gpu.py",
    "tests/core/test_determinism.py::test_a_thousand_repeats",
]
HUGE = "tests/core/test_huge.py::test_more_than_two_billion_features[cuda]"
HUGE_BYTES = 50 * 10**9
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
    passed = [training_agrees(), pytest("-rA", "--show-capture=no", *TESTS, seconds=200)]
    if TINY or torch.cuda.mem_get_info()[0] < HUGE_BYTES:
        print(f"\n**Not checked**: N·F past 2³¹ needs {HUGE_BYTES // 10**9} GB of a GPU's memory.")
    else:
        passed.append(pytest("-rA", HUGE, seconds=100, FASTPPR_HUGE="1"))
    return all(passed)


if __name__ == "__main__":
    sys.exit(not main())
