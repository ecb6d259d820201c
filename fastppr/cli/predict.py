"""`fastppr predict`: label a graph with a saved model."""

import argparse

from fastppr.cli import options, own


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a file written by `fastppr train --save`")
    options.add_device(parser)
    own.add_arguments(parser, without=["labels", "save", "directed", "label_columns", "unlabelled"])


def run(args: argparse.Namespace) -> None:
    if args.edges is None or args.predictions is None:
        raise ValueError("predict needs --edges and --predictions")
    from fastppr.own import predict

    own.check_outputs(args, [args.model, args.edges, args.features])
    reading = own.reading_options(args)
    predictions = predict(args.model, args.edges, args.features, device=args.device, **reading)
    own.say(predictions.notes)
    predictions.write(args.predictions)
    print(f"wrote the labels of {len(predictions.node):,} nodes to {args.predictions}")
