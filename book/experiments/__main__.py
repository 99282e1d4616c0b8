"""`python -m book.experiments`: bring the book's stored simulations up to date."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from book.experiments import revisions
from book.experiments.provenance import ROOT
from book.experiments.tables import reproduce


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m book.experiments", description=__doc__)
    add = parser.add_argument
    add("--revise", action="store_true", help="only raise the revision of whatever has changed")
    add("--again", action="store_true", help="run the cells that are stored and current too")
    add("--out", type=Path, metavar="FOLDER", help="default: book/results")
    add("--cache", type=Path, default=ROOT / "_build" / "cells", help="for finished cells")
    add("--rows", type=int, help="patients a cohort (default: 50000)")
    add("--seeds", type=int, nargs="+", help="default: 0 to 4")
    add("--tables", nargs="+", help="default: all")
    add("--scenarios", nargs="+", help="such as A or skewed")
    add("--methods", nargs="+", help="default: all")
    add("--jobs", type=int, help="cells at once (default: one a core)")
    add("--scheduler", metavar="ADDRESS", help="of a Dask cluster")
    return parser


def revise() -> None:
    from book.experiments.probes import drift, probes  # which loads the public cohorts

    changed = {part: output for part in probes() if (output := drift(part))}
    revisions.revise(changed)
    print(f"Revised: {', '.join(changed)}." if changed else "Nothing has changed.")


def main(argv: Sequence[str] | None = None) -> None:
    args = build_parser().parse_args(argv)
    if args.revise:
        return revise()
    names = ("rows", "seeds", "tables", "scenarios", "methods")
    subset = {name: getattr(args, name) for name in names if getattr(args, name) is not None}
    if args.out is None and set(subset) - {"tables"}:
        raise SystemExit(
            "A changed grid must not replace the book's stored runs. Add --out FOLDER."
        )
    out = args.out or ROOT / "book" / "results"
    options = {"jobs": args.jobs, "scheduler": args.scheduler, "again": args.again}
    try:
        failures = reproduce(out, args.cache, **options, **subset)
    except (ValueError, OSError) as error:
        raise SystemExit(f"Error: {error}") from None
    if failures:
        kept = f"The others are kept, in {out} as *.partial.csv. Run again to retry only these."
        raise SystemExit("\n".join(["These cells failed:", *failures, kept]))
    print(f"The tables in {out} are up to date.")


if __name__ == "__main__":
    main()
