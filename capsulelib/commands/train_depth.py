"""capsule train-depth: the depth chapter's training, without a notebook."""

import argparse

from capsulelib import commands


def register(subparsers: argparse._SubParsersAction) -> None:
    summary = "distil a teacher's depth maps into both automata, and score them"
    add = commands.training(subparsers, "train-depth", summary, run)
    add(
        "--dataset",
        default="kvasir-capsule",
        help="kvasir-capsule (default), kid2, phantom, or a folder of frames",
    )
    add(
        "--teacher",
        default="auto",
        help="dinov2-phantom, or a Depth Anything model on the hub or in a folder; "
        "default: Depth Anything V2 Small if it downloads, else dinov2-phantom",
    )


def run(arguments: argparse.Namespace) -> int:
    from capsulelib.tasks.depth import metrics
    from capsulelib.tasks.depth.study import Study

    study = Study(commands.settings(arguments), arguments.dataset, arguments.teacher)
    study.flatness()
    print(metrics.summarise(study.scores().table).round(3).to_string(na_rep=""))
    print(f"Weights and results are in {study.experiment.folder}")
    return 0
