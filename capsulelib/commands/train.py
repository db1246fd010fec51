"""capsule train: the bleeding chapters' training, without a notebook."""

import argparse

from capsulelib import commands


def register(subparsers: argparse._SubParsersAction) -> None:
    add = commands.training(subparsers, "train", "train and score bleeding segmenters", run)
    add("models", nargs="+", metavar="MODEL", help="capsule, paper, resnet-18, ...")
    add(
        "--dataset",
        default="wcebleedgen",
        help="wcebleedgen (default), kid2, phantom, or a folder of images with masks",
    )
    add(
        "--folds",
        nargs="+",
        choices=(*"01234", "all"),
        help="only train these, and score nothing; all is one model on every frame",
    )


def run(arguments: argparse.Namespace) -> int:
    from capsulelib.tasks.bleeding import metrics, sets
    from capsulelib.tasks.bleeding.experiment import Experiment

    a, given = arguments, commands.settings(arguments)
    dataset = sets.load(a.dataset, given.data_dir, given.out_dir)
    experiment = Experiment(dataset, given.out_dir, given.budget, given.seed, given.device)
    for name in a.models:
        for fold in (None if fold == "all" else int(fold) for fold in a.folds or ()):
            experiment.model(name, fold)
        if not a.folds:
            figures = metrics.summarise(experiment.result(name).table)
            print(
                f"{name} on {dataset.name}: Dice {figures['seen_dice']:.3f} on seen sources, "
                f"{figures['unseen_dice']:.3f} on unseen ones, "
                f"false alarms {figures['unseen_false_alarms']:.1%}"
            )
    print(f"Weights and results are in {experiment.folder}")
    return 0
