"""`fastppr predict`: label a graph with a saved model."""

import argparse

from fastppr.cli import options, own, reading

# The saved model settles what these flags would.
FOR_TRAINING = ("save", "directed", "time_limit", "split_column", "task")
FOR_FITTING = ("category_columns", "keep_columns")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a file written by `fastppr train --save`")
    options.add_device(parser)
    own.add_arguments(parser, without=FOR_TRAINING + FOR_FITTING)
    parser.add_argument(
        "--new-ids",
        action="store_true",
        help="the ids mean other nodes than in training, so use none of the model's stored labels",
    )


def run(args: argparse.Namespace) -> None:
    if args.edges is None or args.predictions is None:
        raise ValueError("predict needs --edges and --predictions")
    from fastppr.own import predict

    own.check_outputs(args, [args.model, args.edges, args.labels, args.features])
    given = reading.given(args)
    given |= {"labels": args.labels, "new_ids": args.new_ids, "explain": args.explain or 0}
    predictions = predict(args.model, args.edges, args.features, device=args.device, **given)
    own.say(predictions.notes)
    own.write(args, predictions)
    print(f"wrote predictions for {len(predictions.node):,} nodes to {args.predictions}")
