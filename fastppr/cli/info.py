"""`fastppr info`: how the kernels were built and what they run on."""

import argparse
import json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> None:
    from fastppr._core import build

    info, gpus = build.build_info(), build.survey_gpus()
    if args.json:
        print(json.dumps(info | {"gpus": gpus}))
        return
    for key, value in [*info.items(), *(("gpu", line) for line in gpus)]:
        text = ", ".join(value) if isinstance(value, list) else value
        print(f"{key.replace('_', ' '):<20}{text or 'none'}")
