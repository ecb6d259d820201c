"""What can be known of the step kernel without running it: its machine code and its busy threads.

python -m benchmarks.gpu.kernels [GRAPH ...]
"""

import re
import sys
from typing import Any

import numpy as np
import torch

from fastppr import _C

from .. import measure
from . import cases, layouts
from .commands import cuda_tool, output_of

H100_MULTIPROCESSORS = 132
WARP = 32
# A step kernel's mangled name holds its vector, whether it is weighted and dropped, and its flight.
STEP = re.compile(r"step_kernel.*?(VectorIf|Halves).*?Lb(\d)ELb(\d)ELi(\d)E")


def flight_in(instructions: list[str]) -> int:
    """The gathers that are issued before the first of them is used."""
    gathers = [i for i, text in enumerate(instructions) if "LDG.E.128" in text]
    used = next(
        i
        for i in range(gathers[0], len(instructions))
        if re.search("FADD|FFMA|HADD2.F32", instructions[i])
    )
    return sum(i < used for i in gathers)


def show_machine_code() -> None:
    program, architectures = cuda_tool("cuobjdump"), _C.CUDA_ARCHITECTURES.split()
    if not program or not architectures:
        print("\n**No machine code is shown**: that needs cuobjdump and a build with CUDA.")
        return
    print("\nThe step kernels for 32 and 16 bits, as cuobjdump shows them.")
    table = measure.Table(
        "architecture", "bits", "weights", "dropout", "flight", "gathers in flight", "registers",
        "spilled bytes", "shared bytes", "barriers",
    )  # fmt: skip
    for name in architectures:
        dump = [program, "-arch", f"sm_{name.removesuffix('+PTX').replace('.', '')}", _C.__file__]
        resources = output_of(*dump, "-res-usage")
        for function in output_of(*dump, "-sass").split("Function : ")[1:]:
            if found := STEP.search(symbol := function.split()[0]):
                usage = rf"{symbol}:\s*REG:(\d+) STACK:(\d+) SHARED:(\d+)"
                code = re.findall(r"/\*[0-9a-f]{4}\*/(.*?);", function)
                kind = [("no", "yes")[int(flag)] for flag in found.groups()[1:3]]
                barriers = sum(bool(re.search(r"\bBAR\b", text)) for text in code)
                sizes = re.findall(usage, resources)[0]
                bits = 16 if found[1] == "Halves" else 32
                table.add(name, bits, *kind, found[4], flight_in(code), *sizes, barriers)


def count_threads(tiles: np.ndarray, width: int, multiprocessors: int) -> list[Any]:
    """Replays csrc/cuda/schedule.h for one step in float32."""
    rows, length = tiles["rows"].astype(np.int64), tiles["length"].astype(np.int64)
    leaf, group = _C.LAUNCH_SHAPE["leaf"], _C.LAUNCH_SHAPE["group"]
    vectors, nodes = -(-width // 4), int(tiles["row"][-1] + rows[-1])
    launch = _C.Launch(nodes, int(rows @ length), len(tiles), vectors, multiprocessors)
    chunks, warps = -(-vectors // launch.chunk), launch.blocks * _C.LAUNCH_SHAPE["block"] // WARP
    spread, tasks = np.array([*map(launch.cut, rows.tolist(), length.tolist())]).T

    def flights(threads: np.ndarray | int) -> np.ndarray:
        """Those of the first of a sum's threads, which are also those of its warp."""
        rounds, rest = np.divmod(length, leaf * threads)
        return rounds * (leaf // launch.flight) - (-np.minimum(rest, leaf) // launch.flight)

    busy = (rows * vectors * flights(1)).sum() / (WARP * chunks * tasks * flights(spread)).sum()
    group_of_task = np.repeat(np.arange(len(tiles)) // group, tasks)
    place = np.arange(len(group_of_task)) - np.searchsorted(group_of_task, group_of_task)
    work = np.bincount(group_of_task * warps + place % warps, np.repeat(flights(spread), tasks))
    launched = (group_of_task[-1] + 1) * warps * chunks
    working = np.count_nonzero(work) * chunks
    settings = (launch.run, launch.flight, launch.chunk, launch.turns)
    counts = (int(launched * WARP // _C.LAUNCH_SHAPE["block"]), working / multiprocessors)
    return [*settings, *counts, f"{working / launched:.0%}", f"{busy:.0%}", int(work.max())]


def show_threads(names: list[str]) -> None:
    on_gpu = cases.DEVICE == "cuda"
    count = torch.cuda.get_device_properties().multi_processor_count if on_gpu else None
    count = count or H100_MULTIPROCESSORS
    print(
        f"\nOne float32 step on {count} multiprocessors (SMs), each of which holds about 32 warps. "
        "These are counts, not timings. A thread is busy if it has a gather in its warp's flight."
    )
    table = measure.Table(
        "graph", "width", "run", "flight", "chunk", "turns", "blocks", "working warps for each SM",
        "warps that work", "busy threads", "most flights of a warp",
    )  # fmt: skip
    for edges, widths in cases.graphs(*names):
        tiles = layouts.tiles(cases.prepared(edges))
        for width in widths:
            table.add(edges.name, width, *count_threads(tiles, width, count))


if __name__ == "__main__":
    show_machine_code()
    show_threads(
        [word for word in sys.argv[1:] if word != "--tiny"] or [*cases.SUITE, *cases.UNSEEN]
    )
