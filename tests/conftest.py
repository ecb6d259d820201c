import os
from pathlib import Path

import pretend_gpu
import pytest
import torch
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_dir():
    folder = os.environ.get("FASTPPR_DATA")
    if not folder or not Path(folder, "cora_ml.npz").exists():
        pytest.skip("needs the real graphs: set FASTPPR_DATA to their folder")
    return Path(folder)


@pytest.fixture
def machine():
    """Makes "cuda" a pretend GPU, which counts waits and fails on races."""
    with pretend_gpu.installed() as installed:
        yield installed


@pytest.fixture
def gpu(request):
    """Makes sure that "cuda" works: a real GPU if there is one, and otherwise the pretend one."""
    if not torch.cuda.is_available():
        request.getfixturevalue("machine")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
