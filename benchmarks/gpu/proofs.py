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
# Two points under what the CPU reaches, since the devices agree only as two seeds do.
LEAST_ACCURACY = {"cora_ml": 0.83, "demo": 0.94}


def dataset() -> str:
    """Cora-ML if it needs no download, and otherwise the generated demo."""
    at_hand = Path(os.environ.get("FASTPPR_DATA", "."), "cora_ml.npz").exists()
    return "cora_ml" if at_hand and not TINY else "demo"


def training_learns() -> bool:
    length = ["--max-epochs", "5"] if TINY else ["--runs", "3"]
    train = ["train", dataset(), "--device", cases.DEVICE, *length]
    succeeded, text = attempt(sys.executable, "-m", "fastppr", *train, "--json", seconds=120)
    if not succeeded:
        print(f"\nTraining **failed**:\n{code_block(text, 30)}")
        return False
    result = json.loads(next(line for line in text.splitlines() if line.startswith("{")))
    print(
        f"\n- `fastppr {' '.join(train)}` reaches {result['accuracy']:.2%}, "
        f"at {result['ms_per_epoch']:.2f} ms an epoch."
    )
    return TINY or result["accuracy"] >= LEAST_ACCURACY[dataset()]


def main() -> bool:
    cases.announce()
    learns, few = training_learns(), ["-k", "two_streams"] * TINY
    return pytest("-rA", "--show-capture=no", *TESTS, *few, seconds=300) and learns


if __name__ == "__main__":
    sys.exit(not main())
