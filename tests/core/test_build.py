"""What the build contains, and what importing it loads."""

import os
import subprocess
import sys

import pytest

import fastppr


def python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def test_the_build_has_what_was_asked_for():
    info = fastppr.build_info()
    assert "baseline" in info["instruction_sets"]
    if os.environ.get("FASTPPR_CHECKED") == "1":
        assert {"cuda", "avx512"} <= set(info["instruction_sets"])
    elif os.environ.get("FASTPPR_CUDA") in ("0", "1"):
        assert bool(info["cuda_architectures"]) == (os.environ["FASTPPR_CUDA"] == "1")


def test_the_core_loads_nothing_above_it_and_obeys_the_isa_override():
    done = python(
        "import sys, fastppr; from fastppr import *; fastppr.nn, fastppr.dgl, fastppr.distributed;"
        "fastppr.nn.APPNP(2, 0.1)(sys.modules['torch'].ones(2, 1), [[0], [1]]);"
        "print(build_info()['instruction_set'], *sys.modules)",
        FASTPPR_ISA="baseline",
    )
    chosen, *loaded = done.stdout.split()
    above = {
        f"fastppr.{name}" for name in ("data", "models", "training", "experiments", "own", "cli")
    }
    assert chosen == "baseline"
    assert not set(loaded) & {*above, "torch_geometric", "scipy", "pyarrow", "torch._dynamo"}


@pytest.mark.skipif(bool(fastppr.build_info()["cuda_architectures"]), reason="built with CUDA")
def test_a_cpu_build_says_how_to_get_cuda():
    with pytest.raises(RuntimeError, match=r"built without CUDA.*nvcc"):
        fastppr._C.thin((False, 1, 0, 0), 0, 0, 0, 0, 0, 0.0)
