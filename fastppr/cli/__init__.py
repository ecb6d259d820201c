"""The `fastppr` command.

Each subcommand is a module with `add_arguments(parser)` and `run(args)`. It imports torch, NumPy
and SciPy inside `run` only, so that help and usage errors appear at once.
"""

import argparse
import importlib
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from fastppr._arguments import named_as_flags

from . import threads

COMMANDS = {
    "train": "train a node classifier on a named dataset or on your own files",
    "predict": "label a graph with a model saved by train",
    "rank": "list the nodes that are closest to each seed, by personalized PageRank",
    "benchmark": "compare models on named datasets or on your own files",
    "study": "reproduce a study of Predict then Propagate or Deeper Insights",
    "info": "report how the kernels were built",
}


class _Stopped(KeyboardInterrupt):
    """Raised by a signal, whose number is its argument."""


@contextmanager
def _stopping_cleanly() -> Iterator[None]:
    """Let SIGTERM and SIGHUP unwind the stack as Ctrl-C does, which removes partial outputs."""

    def stop(number: int, _: object) -> None:
        raise _Stopped(number)

    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    # Only the main thread may set handlers. One that is already set, as by nohup, stays.
    allowed = threading.current_thread() is threading.main_thread()
    numbers = [n for n in numbers if allowed and signal.getsignal(n) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="fastppr", description="Node classification by personalized-PageRank propagation."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        module = importlib.import_module(f"{__name__}.{name}")
        command = commands.add_parser(name, help=summary, description=summary)
        module.add_arguments(command)
        threads.add_arguments(command)
        command.add_argument("--traceback", action="store_true", help="show where an error arose")
        command.set_defaults(run=module.run)
    args = parser.parse_args(argv)
    try:
        with _stopping_cleanly(), named_as_flags():
            threads.use(args.threads)
            args.run(args)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader left, as `head` does; keep the flush at exit quiet too
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    # torch reports a lack of memory, on any device, as a RuntimeError.
    except (ValueError, TypeError, OSError, OverflowError, MemoryError, RuntimeError) as error:
        if args.traceback:
            raise
        cause = str(error).partition("\nException raised from")[0]  # torch may add its C++ stack
        if isinstance(error, TypeError | RuntimeError):  # these may be faults of fastppr itself
            cause += " (--traceback shows where)"
        print(f"fastppr: error: {cause or 'out of memory'}", file=sys.stderr)
        return 2
    except KeyboardInterrupt as stop:
        with suppress(OSError):  # after SIGHUP, the terminal is gone
            print("fastppr: interrupted", file=sys.stderr)
        return 128 + (stop.args[0] if isinstance(stop, _Stopped) else signal.SIGINT)
    return 0
