import pytest
import torch

import fastppr
from fastppr._core import build

DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]
# In a checked build the instruction sets include "cuda", the CUDA kernels run on the host.
KERNELS = [*fastppr.build_info()["instruction_sets"], *["gpu"] * torch.cuda.is_available()]


@pytest.fixture(params=DEVICES)
def device(request):
    return request.param


@pytest.fixture(params=KERNELS)
def kernels(request):
    """Selects each set of kernels in turn, and gives the device that it runs on."""
    before = fastppr.build_info()["instruction_set"]
    if request.param != "gpu":
        build.use_instruction_set(request.param)
    yield "cuda" if request.param == "gpu" else "cpu"
    build.use_instruction_set(before)


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)
