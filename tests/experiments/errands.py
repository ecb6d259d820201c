"""Functions for worker processes, which must be able to import them."""

import os
import signal
import sys
import time

import torch


def whereabouts():
    return {"process": os.getpid(), "threads": torch.get_num_threads()}


def meet(folder, count):
    """Returns only once `count` processes have called it."""
    (folder / str(os.getpid())).touch()
    for _ in range(6000):
        if len(list(folder.iterdir())) >= count:
            return whereabouts()
        time.sleep(0.01)
    (folder / "gave up").touch()
    raise TimeoutError("the others never came")


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def die_once(mark):
    if not mark.exists():
        mark.touch()
        die()
    return whereabouts()


def hang():
    print("working", flush=True)
    time.sleep(600)


def step_of_adam():
    """On the CPU, yet torch asks the GPU whether it is capturing, if it sees one."""
    weight = torch.ones(1, requires_grad=True)
    weight.sum().backward()
    torch.optim.Adam([weight]).step()
    return torch.cuda.is_available()


def imported_while_measuring(model):
    from fastppr import data, settings
    from fastppr.experiments import cost

    def watch_imports(device):
        before = set(sys.modules)
        return lambda: set(sys.modules) - before

    cost.watch_peak, cost.SECONDS = watch_imports, 0
    return cost.measure(data.load("demo"), settings.settings_for(model))["peak_mib"]
