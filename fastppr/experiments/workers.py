"""Processes that call functions for this one, and never outlive it.

CUDA fails in a process that was forked after the driver started, and importing a library can start
it. So a worker for a GPU is a new interpreter. Workers for the CPU are forked from a server that
has imported torch for all of them, which saves seconds each, and that sees no GPU.
"""

import contextlib
import multiprocessing
import os
import pickle
import signal
import threading
import traceback
from collections.abc import Callable, Collection, Iterator
from multiprocessing import forkserver, resource_tracker
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, cast

import torch

# NumPy's and SciPy's own threads would come on top of a worker's share.
SERVER_ENVIRONMENT = {"CUDA_VISIBLE_DEVICES": "", "OPENBLAS_NUM_THREADS": "1"}
_preloaded = {__name__}


class WorkerDied(OSError):
    """A worker ended without an answer, as when the system kills it for lack of memory."""


def preload(*modules: str) -> None:
    """Have the server import `modules`, if it is yet to start. It skips those that it lacks."""
    _preloaded.update(modules)


class Worker:
    """A process for work on `device`. `submit` starts a call, and `result` waits for it.

    Leaving its `with` block ends the process at once, even in the middle of a call.
    """

    def __init__(self, device: str = "cpu") -> None:
        context: Any = multiprocessing.get_context("forkserver" if device == "cpu" else "spawn")
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs,), daemon=True)
        with theirs:
            if device == "cpu":
                _start_server()
                self._process.start()
            else:
                with _children_deaf_to_ctrl_c():
                    self._process.start()

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *error: object) -> None:
        self._process.kill()
        self._process.join()
        self._connection.close()

    def submit(self, function: Callable[[], Any], threads: int) -> None:
        with contextlib.suppress(ConnectionError):  # `result` reports a worker that has died.
            _send(self._connection, (function, threads))

    def result(self) -> Any:
        """What the function returned. What it raised is raised here."""
        try:
            value, trace = self._connection.recv()
        except (EOFError, OSError):
            raise WorkerDied("a worker process died, perhaps for lack of memory") from None
        if trace is not None:
            raise value from RuntimeError(f"in a worker process:\n{trace}")
        return value


def answered(workers: Collection[Worker]) -> list[Worker]:
    """Wait until some of the busy `workers` have a result or have died, and return those."""
    ready = wait([worker._connection for worker in workers])
    return [worker for worker in workers if worker._connection in ready]


def _start_server() -> None:
    forkserver.set_forkserver_preload(sorted(_preloaded))
    before = {name: os.environ[name] for name in SERVER_ENVIRONMENT if name in os.environ}
    with _children_deaf_to_ctrl_c():
        os.environ.update(SERVER_ENVIRONMENT)
        try:
            forkserver.ensure_running()
        finally:
            for name in SERVER_ENVIRONMENT:
                del os.environ[name]
            os.environ.update(before)


@contextlib.contextmanager
def _children_deaf_to_ctrl_c() -> Iterator[None]:
    """A terminal interrupts every process of a command, but only this one should answer."""
    resource_tracker.ensure_running()  # If it started inside the block, it would lift the mask.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _send(connection: Connection, message: object) -> None:
    """By plain pickle. The connection's own would move tensors into shared memory."""
    connection.send_bytes(pickle.dumps(message))


def _serve(connection: Connection) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with contextlib.suppress(EOFError, OSError):  # The parent has gone.
        while True:
            _send(connection, _answer(*connection.recv()))


def _answer(function: Callable[[], Any], threads: int) -> tuple[Any, str | None]:
    torch.set_num_threads(threads)
    try:
        return function(), None
    except Exception as error:
        return error, traceback.format_exc()


def _end_with_parent() -> None:
    cast(BaseProcess, multiprocessing.parent_process()).join()
    os._exit(1)
