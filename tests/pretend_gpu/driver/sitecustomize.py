"""A pretend CUDA driver, for every Python process that has this folder on its PYTHONPATH.

Like the real one, it starts when a process first asks whether there is a GPU, reads
CUDA_VISIBLE_DEVICES only then, and fails in any process that is forked afterwards. Importing a
library may ask that question, so here the import of torch does.
"""

import os
import sys
import types


def install():
    import torch

    started_in = os.getpid()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "0") != ""

    def is_capturing():
        if not visible:
            raise RuntimeError("No CUDA GPUs are available")
        if os.getpid() != started_in:
            raise RuntimeError("CUDA error: initialization error")
        return False

    def current_accelerator(check_available=False):
        return torch.device("cuda") if visible or not check_available else None

    def current_stream(device=None):
        is_capturing()
        return types.SimpleNamespace(is_capturing=is_capturing)

    torch.cuda.is_available = lambda: visible
    torch.cuda.is_current_stream_capturing = is_capturing
    torch.accelerator.current_accelerator = current_accelerator
    torch.accelerator.current_stream = current_stream


if "resource_tracker" not in sys.orig_argv[-1]:  # That helper of multiprocessing never uses torch.
    install()
