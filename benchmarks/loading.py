"""Time and memory from an edge list on disk to a prepared `Graph`, at three sizes.

    python -m benchmarks.loading

The graphs are generated: uniformly random edges, ten for each node, which leaves the caches no
locality to use. A tenth of the nodes have labels. Each run has a process of its own, and reads
files that the system has cached.
"""

import argparse
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from benchmarks.measure import Table
from fastppr import Graph, reading
from fastppr.experiments.cost import watch_peak

# Form: the prefix of ids, the separator, and whether there are weights.
FORMS = {"numbers": ("", ",", False), "text": ("user_", "\t", True)}


def write_files(folder: Path, count: int, form: str) -> None:
    prefix, separator, weighted = FORMS[form]
    random, nodes = np.random.default_rng(0), count // 10

    def ids(numbers: np.ndarray) -> pa.Array:
        return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")

    edges = {end: ids(random.integers(nodes, size=count)) for end in ("source", "target")}
    if weighted:
        edges["weight"] = random.integers(1, 1000, count) / 100
    labels = {"node": ids(np.arange(0, nodes, 10)), "label": random.integers(10, size=nodes // 10)}
    options = pyarrow.csv.WriteOptions(delimiter=separator, quoting_style="none")
    for name, columns in (("edges", edges), ("labels", labels)):
        pyarrow.csv.write_csv(pa.table(columns), folder / name, options)


def measure(folder: Path) -> tuple[float, float, float]:
    """Seconds to read and join, seconds in all, and the rise of the peak memory in MiB."""
    growth, start = watch_peak(), time.perf_counter()
    dataset = reading.load(folder / "edges", folder / "labels")
    read = time.perf_counter() - start
    Graph(dataset.adjacency)
    return read, time.perf_counter() - start, growth()


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--millions", type=float, nargs="+", default=[2.5, 5, 10])
    parser.add_argument("--forms", choices=FORMS, nargs="+", default=list(FORMS))
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    table = Table("ids", "edges", "file, MB", "read and join, s", "with Graph, s", "memory, MiB")
    for form in args.forms:
        for count in (int(millions * 1e6) for millions in args.millions):
            with tempfile.TemporaryDirectory() as name:
                folder = Path(name)
                in_new_process(write_files, folder, count, form)
                size = (folder / "edges").stat().st_size / 1e6
                runs = [in_new_process(measure, folder) for _ in range(args.repeats)]
            read, total, memory = zip(*runs, strict=True)
            spread = f"{statistics.median(total):.1f} ({min(total):.1f} to {max(total):.1f})"
            table.add(form, f"{count:,}", round(size), statistics.median(read), spread, max(memory))


if __name__ == "__main__":
    main()
