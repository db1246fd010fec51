"""capsule train-anomaly: the anomaly chapters' training, without a notebook."""

import argparse

from capsulelib import commands


def register(subparsers: argparse._SubParsersAction) -> None:
    summary = "train and score anomaly detectors, also under torchrun"
    add = commands.training(subparsers, "train-anomaly", summary, run)
    add("models", nargs="+", choices=("ensemble", "spotter", "screen"))
    add(
        "--dataset",
        default="kvasir-capsule",
        help="kvasir-capsule (default), see-ai, kvasir-capsule+see-ai, galar, phantom, "
        "or a folder with normal/ and a folder for each anomaly",
    )
    add(
        "--unlabelled",
        nargs="+",
        default=[],
        metavar="INPUT",
        help="folders and videos for the ensemble's autoencoders; none of a test patient",
    )


def run(arguments: argparse.Namespace) -> int:
    from dataclasses import replace

    from capsulelib.experiment import ranks
    from capsulelib.tasks.anomaly import tables
    from capsulelib.tasks.anomaly.study import Study

    with ranks.joined(arguments.device) as device:
        settings = replace(commands.settings(arguments), device=device)
        study = Study(settings, arguments.dataset, arguments.unlabelled)
        for name in arguments.models:
            result = study.result(name)
            if ranks.rank() == 0:
                print(tables.scores({"": result}).to_string())
                print(f"Weights and results are in {study.run(name).folder}")
    return 0
