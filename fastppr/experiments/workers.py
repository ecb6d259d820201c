"""Processes that call functions for this one, and never outlive it.

CUDA fails in a process that was forked after the driver started, and importing a library can start
it. So a worker for a GPU is a new interpreter. Workers for the CPU are forked from a server that
has imported torch for all of them, which saves seconds each, and that sees no GPU.

The standard library's pools will not do: one cannot end a call that has begun, and the other waits
for ever for a worker that was killed.
"""

import multiprocessing
import os
import pickle
import signal
import threading
import traceback
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing import forkserver, resource_tracker
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, cast

import torch

# NumPy's and SciPy's own threads would come on top of a worker's share.
SERVER_ENVIRONMENT = {"CUDA_VISIBLE_DEVICES": "", "OPENBLAS_NUM_THREADS": "1"}
# A signal may reach any thread, and Python acts on it only once the main thread wakes up.
WAKE_SECONDS = 0.2
_preloaded = {__name__}


class WorkerDied(OSError):
    """A worker ended without an answer, as when the system kills it for lack of memory."""


def preload(*modules: str) -> None:
    """Have the server import `modules`, if it is yet to start. It skips those that it lacks."""
    _preloaded.update(modules)


def call_each(
    functions: Sequence[Callable[[], Any]], processes: int, threads: int, device: str = "cpu"
) -> Generator[tuple[int, Any], None, None]:
    """Yield each function's position and result as they come in, or raise what it raised.

    Once the generator ends or is closed, so do its processes, even in the middle of a call.
    """
    waiting = deque(enumerate(functions))
    busy: dict[Connection, int] = {}
    with ExitStack() as stack:
        idle = [stack.enter_context(_worker(threads, device)) for _ in range(processes)]
        while waiting or busy:
            while waiting and idle:
                connection, (position, function) = idle.pop(), waiting.popleft()
                busy[connection] = position
                with suppress(ConnectionError):  # `_result` reports a worker that has died.
                    # The connection's own pickler would move tensors into shared memory.
                    connection.send_bytes(pickle.dumps(function))
            for connection in cast(list[Connection], wait(busy, WAKE_SECONDS)):
                idle.append(connection)
                yield busy.pop(connection), _result(connection)


def _result(connection: Connection) -> Any:
    try:
        value, trace = connection.recv()
    except (EOFError, OSError):
        raise WorkerDied("a worker process died, perhaps for lack of memory") from None
    if trace is not None:
        raise value from RuntimeError(f"in a worker process:\n{trace}")
    return value


@contextmanager
def _worker(threads: int, device: str) -> Iterator[Connection]:
    context: Any = multiprocessing.get_context("forkserver" if device == "cpu" else "spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs, threads), daemon=True)
    with theirs:
        if device == "cpu":
            _start_server()
            process.start()
        else:
            with _children_deaf_to_ctrl_c():
                process.start()
    try:
        yield ours
    finally:
        process.kill()
        process.join()
        ours.close()


def _start_server() -> None:
    forkserver.set_forkserver_preload(sorted(_preloaded))
    before = {name: os.environ[name] for name in SERVER_ENVIRONMENT if name in os.environ}
    os.environ.update(SERVER_ENVIRONMENT)
    try:
        with _children_deaf_to_ctrl_c():
            forkserver.ensure_running()
    finally:
        for name in SERVER_ENVIRONMENT:
            del os.environ[name]
        os.environ.update(before)


@contextmanager
def _children_deaf_to_ctrl_c() -> Iterator[None]:
    """A terminal interrupts every process of a command, but only this one should answer."""
    resource_tracker.ensure_running()  # If it started inside the block, it would lift the mask.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _serve(connection: Connection, threads: int) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    torch.set_num_threads(threads)
    with suppress(EOFError, OSError):  # The parent has gone.
        while True:
            function = connection.recv()
            try:
                answer: tuple[Any, str | None] = function(), None
            except Exception as error:
                answer = error, traceback.format_exc()
            connection.send(answer)


def _end_with_parent() -> None:
    cast(BaseProcess, multiprocessing.parent_process()).join()
    os._exit(1)
