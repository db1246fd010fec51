"""`capsule data`: fetch, check, split and coco."""

import argparse
from pathlib import Path

from capsulelib import commands
from capsulelib.commands import evaluate
from capsulelib.errors import CapsuleError


def register(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser("data", help="get and check data; export splits and labels")
    actions = parser.add_subparsers(dest="action", required=True)
    fetch = commands.command(actions, "fetch", "download a data set from its publisher", run_fetch)
    names = "kvasir-capsule, wcebleedgen, see-ai; kid2 and galar say where to get them"
    fetch("name", type=str.lower, metavar="NAME", help=names)
    check = commands.command(actions, "check", "say what is present, missing or damaged", run_check)
    for add in (fetch, check):
        add("--data-dir", help="default: CAPSULE_DATA, else your cache folder")
    add = commands.command(actions, "split", "write the split that training takes", run_split)
    add("dataset", metavar="DATASET", help=f"{evaluate.DATASET}; `all` for train-joint's")
    add("--out", type=Path, required=True, metavar="FILE.csv")
    add("--overwrite", action="store_true", help="replace FILE.csv")
    evaluate.reading(add)
    add = commands.command(actions, "coco", "write our masks and boxes as COCO", run_coco)
    add("input", metavar="INPUT", help="the frames")
    add("results", nargs="+", metavar="DIR", help="what segment, score or review made of them")
    add("--out", type=Path, required=True, metavar="FILE.json")


def run_fetch(args: argparse.Namespace) -> int:
    from capsulelib.data.fetch import TERMS, fetch

    if args.name in TERMS:
        print(f"{args.name}: {TERMS[args.name]}", flush=True)
    folder = fetch(args.name, args.data_dir)
    print(f"{args.name} is in {folder}. To download it anew, move that folder away first.")
    return 0


def run_check(args: argparse.Namespace) -> int:
    """The status is 1 if a set is damaged. No set is required, so a missing one is no failure."""
    from capsulelib.data.check import check

    damaged = False
    for status in check(args.data_dir):
        print(f"{status.name:15} {status.state:8} {status.detail}", flush=True)
        for problem in status.problems:
            print(f"  {problem}")
        damaged |= status.state == "damaged"
    return int(damaged)


def run_split(args: argparse.Namespace) -> int:
    from capsulelib.data import split_file
    from capsulelib.evaluation.sets import our_split

    if args.out.exists() and not args.overwrite:
        raise CapsuleError(f"{args.out} exists. --overwrite replaces it.")
    rows = our_split(args.dataset, args.data_dir, args.label, args.normal)
    split_file.write(rows, args.out)
    print(rows.groupby(list(rows.filter(["fold", "part"]))).size().to_string())
    print(f"Wrote the split of {len(rows):,} frames to {args.out}.")
    return 0


def run_coco(args: argparse.Namespace) -> int:
    from capsulelib.evaluation import coco

    count = coco.write(args.input, args.results, args.out)
    print(f"Wrote {count:,} model-labelled annotations to {args.out}. Not for diagnosis.")
    return 0
