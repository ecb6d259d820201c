"""python -m benchmarks [NAME]: checks results, then times them and prints Markdown tables."""

import argparse

import torch

import fastppr

from . import family, large, propagation, scaling

BENCHMARKS = {
    run.__name__: run
    for run in (
        propagation.suite,
        propagation.real,
        propagation.unseen,
        propagation.halves,
        family.fresh,
        family.learned,
        family.exact,
        scaling.linearity,
        scaling.threads,
        scaling.busy,
        scaling.startup,
        large.products,
        large.ranks,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="\n".join(f"{name:12}{run.__doc__}" for name, run in BENCHMARKS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("name", nargs="?", default="suite", choices=BENCHMARKS)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--graphs", nargs="+", default=[], help="only these graphs")
    parser.add_argument("--pyg", action="store_true", help="time PyG's APPNP too; it is slow")
    parser.add_argument("--seed", type=int, help="repeat an earlier draw of `real` or `unseen`")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    print(fastppr.build_info())
    BENCHMARKS[args.name](args)


if __name__ == "__main__":
    main()
