"""capsule train: the bleeding chapters' training, without a notebook."""

import argparse
from pathlib import Path


def register(subparsers: argparse._SubParsersAction) -> None:
    summary = "train and score bleeding segmenters; a run that is stopped resumes"
    parser = subparsers.add_parser("train", help=summary, description=summary)
    parser.add_argument("models", nargs="+", metavar="MODEL", help="capsule, paper, resnet-18, ...")
    parser.add_argument(
        "--dataset",
        default="wcebleedgen",
        help="wcebleedgen (default), kid2, phantom, or a folder of images with masks",
    )
    parser.add_argument("--budget", choices=("smoke", "cpu", "paper"), default="cpu")
    parser.add_argument(
        "--folds",
        nargs="+",
        choices=(*"01234", "all"),
        help="only train these, and score nothing; all is one model on every frame",
    )
    parser.add_argument("--data-dir", help="default: CAPSULE_DATA, then the user's cache folder")
    parser.add_argument("--out", type=Path, default=Path("runs"), help="default: runs")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="cpu", help="cpu (default) or cuda")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from capsulelib import chapter
    from capsulelib.bleeding import metrics, sets
    from capsulelib.bleeding.experiment import Experiment

    a = arguments
    given = chapter.start("train", a.data_dir, a.budget, a.device, a.seed, a.out)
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
