"""`fastppr info`: how the kernels were built and what they run on."""

import argparse
import json

import fastppr


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> None:
    info = fastppr.build_info()
    if args.json:
        print(json.dumps(info))
        return
    for key, value in info.items():
        text = (", ".join(map(str, value)) or "none") if isinstance(value, list) else value
        print(f"{key.replace('_', ' '):<20}{text}")
