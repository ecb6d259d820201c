"""Runs every kernel under each of compute-sanitizer's tools."""

import sys
from concurrent.futures import ThreadPoolExecutor

from . import cases
from .commands import attempt, code_block, cuda_tool, show

TOOLS = ("memcheck", "racecheck", "initcheck", "synccheck")
EXERCISE = [sys.executable, "-m", "benchmarks.gpu.exercise"]


def sanitize(program: str, tool: str) -> tuple[bool, str]:
    options = ["--tool", tool, "--error-exitcode", "1", "--print-limit", "4"]
    options += ["--show-backtrace", "no", "--launch-timeout", "0"]
    options += ["--report-api-errors", "no"]  # torch probes with calls that fail; ours raise
    if tool != "initcheck":  # which must see what torch's kernels write too
        options += ["--kernel-name", "kns=fastppr"]
    # In torch's cached blocks, an access past the end of a tensor would go unseen.
    return attempt(program, *options, *EXERCISE, seconds=400, PYTORCH_NO_CUDA_MEMORY_CACHING="1")


def main() -> bool:
    cases.announce()
    program = cuda_tool("compute-sanitizer")
    if not program or cases.DEVICE == "cpu":
        print(
            "\n**Not checked**: this needs a GPU and compute-sanitizer. The kernels ran without it."
        )
        return show(*EXERCISE)
    clean = True
    with ThreadPoolExecutor(len(TOOLS)) as pool:
        results = pool.map(lambda tool: sanitize(program, tool), TOOLS)
        for tool, (succeeded, text) in zip(TOOLS, results, strict=True):
            print(f"\n{tool} {'is clean' if succeeded else '**failed**'}:\n{code_block(text, 30)}")
            clean &= succeeded
    return clean


if __name__ == "__main__":
    sys.exit(not main())
