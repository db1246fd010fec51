"""`capsule data fetch` and `capsule data check`."""

import argparse


def register(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser("data", help="download and check the public data sets")
    actions = parser.add_subparsers(dest="action", required=True)
    fetch = actions.add_parser("fetch", help="download a data set from its publisher")
    fetch.add_argument(
        "name",
        metavar="NAME",
        help="kvasir-capsule, wcebleedgen, see-ai; kid2 and galar say where to get them",
    )
    fetch.set_defaults(run=run_fetch)
    check = actions.add_parser("check", help="say what is present, missing or damaged")
    check.set_defaults(run=run_check)
    for action in (fetch, check):
        action.add_argument("--data-dir", help="default: CAPSULE_DATA, else your cache folder")


def run_fetch(args: argparse.Namespace) -> int:
    from capsulelib.data.fetch import TERMS, fetch

    name = args.name.lower()
    if name in TERMS:
        print(f"{name}: {TERMS[name]}", flush=True)
    folder = fetch(name, args.data_dir)
    print(f"{name} is in {folder}. To download it anew, move that folder away first.")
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
