import pytest
import torch


@pytest.fixture(autouse=True)
def one_thread():
    """These graphs are so small that more threads only cost time. tests/core covers threads."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)
