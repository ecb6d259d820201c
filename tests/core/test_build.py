"""What the build contains, and what importing it loads."""

import os
import subprocess
import sys

import pytest

import fastppr
from fastppr.cli import main

WITH_CUDA = bool(fastppr.build_info()["cuda_architectures"])
EMULATED = "cuda" in fastppr.build_info()["instruction_sets"]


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


@pytest.mark.skipif(WITH_CUDA or EMULATED, reason="built with CUDA")
def test_a_cpu_build_says_how_to_get_cuda(capsys):
    with pytest.raises(RuntimeError, match=r"built without CUDA.*nvcc"):
        fastppr._C.drop((False, 1, 0, 0), 0, 0, 0, 0, 0, 0.0)
    assert main(["info"]) == 0
    assert "built without CUDA. Put nvcc on PATH" in capsys.readouterr().out


@pytest.mark.skipif(not WITH_CUDA, reason="built without CUDA")
def test_an_old_driver_gets_both_versions_and_the_remedy(tmp_path):
    source = tmp_path / "driver.cpp"
    source.write_text(
        'extern "C" int cuDriverGetVersion(int* version) { *version = 10020; return 0; }'
    )
    subprocess.run(["c++", "-shared", "-fPIC", source, "-o", tmp_path / "libcuda.so.1"], check=True)
    done = python(
        "from fastppr import _C; print(*_C.survey_gpus());"
        "_C.drop((False, 1, 0, 0), 0, 0, 0, 0, 0, 0.0)",
        LD_LIBRARY_PATH=f"{tmp_path}:{os.environ.get('LD_LIBRARY_PATH', '')}",
    )
    toolkit = fastppr.build_info()["cuda_toolkit"]
    for text in (done.stdout, done.stderr):
        assert f"built with CUDA {toolkit}, and the driver supports CUDA 10.2" in text
        assert "Update the driver" in text and "a toolkit no newer than 10.2" in text
