"""The `misscvae` command. Each handler imports what it needs, so that `--help` is quick."""

import argparse
import io
import re
import signal
import sys
import threading
import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from misscvae_lite.importing import import_for_good
from misscvae_lite.progress import say, stage
from misscvae_lite.refusals import FIT, NEW, PREDICT, STUDY, UPDATE, worded

if TYPE_CHECKING:
    from misscvae_lite.data.reading.patients import Roles
    from misscvae_lite.table_commands import Reading

_OUT_OF_MEMORY = re.compile(
    "out of memory|not enough memory|allocate memory|bad_alloc|failed to map segment", re.IGNORECASE
)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="misscvae", description="Predict survival straight from incomplete health records."
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    def several(sub: argparse.ArgumentParser, option: str, metavar: str, summary: str) -> None:
        sub.add_argument(
            option, nargs="+", action="extend", default=[], metavar=metavar, help=summary
        )

    def time_unit(sub: argparse.ArgumentParser, summary: str) -> None:
        sub.add_argument(
            "--time-unit",
            type=lambda unit: unit.lower().removesuffix("s") + "s",
            choices=("days", "weeks", "months", "years"),
            help=summary,
        )

    def outcome(sub: argparse.ArgumentParser, others: bool = True) -> None:
        sub.add_argument("--duration", metavar="COL", help="follow-up time")
        sub.add_argument("--event", metavar="COL", help="0 censored, 1..K a cause")
        time_unit(sub, "of the durations")
        if others:
            sub.add_argument("--id", metavar="COL", help="identifies a patient; never a predictor")
            several(sub, "--drop", "COL", "columns to leave out")

    def weight(sub: argparse.ArgumentParser, summary: str) -> None:
        sub.add_argument("--weight", metavar="COL", help=f"sampling weights{summary}")

    def times(sub: argparse.ArgumentParser) -> None:
        sub.add_argument(
            "--times", required=True, nargs="+", metavar="T", help="in the model's time unit"
        )

    def table(sub: argparse.ArgumentParser) -> None:
        sub.add_argument("table", type=Path, help="CSV, Excel, Parquet, Stata, SAS, SPSS or R")
        sub.add_argument("--sheet", metavar="NAME", help="of an Excel workbook")
        several(sub, "--missing", "CODE", "stands for a missing value: 999, or bmi=999")

    def workers(sub: argparse.ArgumentParser) -> None:
        sub.add_argument(
            "--jobs",
            type=int,
            metavar="N",
            help="fits at once (default: as cores and memory allow)",
        )
        sub.add_argument("--scheduler", metavar="ADDRESS", help="of a Dask cluster, to fit there")

    def new_patients(sub: argparse.ArgumentParser) -> None:
        sub.add_argument("folder", type=Path, metavar="MODEL", help="a saved model")
        table(sub)
        several(sub, "--trust", "COL", "predictors that really do differ from training")
        sub.add_argument(
            "--unknown-if-blank",
            nargs="*",
            action="extend",
            metavar="COL",
            help="columns in which a blank means not known; with none named, all",
        )

    fit = command("fit", "Fit MissCVAE to a table with one row per patient.")
    table(fit)
    outcome(fit)
    weight(fit, "; never a predictor")
    several(fit, "--categorical", "COL", "numbers that are codes")
    several(fit, "--causes", "NAME", "of the events coded 1, 2, ...")
    several(fit, "--event-codes", "LABEL=CODE", "such as well=0 relapsed=1")
    several(fit, "--known-at-start", "COL", "columns that the checks should pass")
    fit.add_argument("--dictionary", type=Path, metavar="FILE", help="says what the columns mean")
    fit.add_argument("--out", required=True, type=Path, metavar="FOLDER", help="for the model")
    fit.add_argument("--seed", type=int, default=0, help="the same seed gives the same model")
    fit.add_argument("--device", default="cpu", help="where PyTorch runs (default: cpu)")

    predict = command("predict", "Write each patient's risk by the given times.")
    new_patients(predict)
    times(predict)
    predict.add_argument("--cause", type=int, default=1, help="the event code (default: 1)")
    predict.add_argument("--id", metavar="COL", help="the id column (default: as given to fit)")
    predict.add_argument("--out", required=True, type=Path, metavar="FILE", help=".csv or .parquet")

    adapt = command("adapt", "Relearn what a missing value means from a new site's predictors.")
    new_patients(adapt)
    weight(adapt, " (default: as given to fit, if the table has that column)")
    adapt.add_argument("--out", required=True, type=Path, metavar="FOLDER", help="for the copy")

    update = command("update", "Move a saved model as far as a site's own outcomes support.")
    new_patients(update)
    outcome(update, others=False)
    weight(update, " (default: as given to fit, if the table has that column)")
    several(update, "--event-codes", "LABEL=CODE", "such as well=0 relapsed=1")
    update.add_argument(
        "--same-outcome",
        action="store_true",
        help="vouch for the outcome, and that no competing event was left out",
    )
    update.add_argument("--out", required=True, type=Path, metavar="FOLDER", help="for the copy")

    export = command("export", "Write a model as plain text, with an R scorer and a calculator.")
    export.add_argument("folder", type=Path, metavar="MODEL", help="a saved model")
    times(export)
    time_unit(export, "for a model that was fitted without one")
    export.add_argument("--outcome", metavar="TEXT", help="what is predicted, such as death")
    export.add_argument("--population", metavar="TEXT", help="in whom, such as stroke patients")
    export.add_argument("--out", required=True, type=Path, metavar="FOLDER")

    new = command("new", "Start a study: study.yml, the templates and a synthetic extract.")
    new.add_argument("folder", type=Path)
    new.add_argument(
        "--study",
        choices=("cvd", "diabetes", "ckd", "mortality"),
        default="cvd",
        help="one of the shipped studies (default: cvd)",
    )
    new.add_argument("--table", type=Path, metavar="FILE", help="start from your own table instead")
    outcome(new)

    cohort = command("cohort", "Turn an extract into one row per patient.")
    cohort.add_argument("study", type=Path, metavar="STUDY.yml")
    cohort.add_argument("--out", required=True, type=Path, metavar="FILE", help=".csv or .parquet")

    run = command("run", "Run a study, writing private/ and release/ beside its file.")
    run.add_argument("study", type=Path, metavar="STUDY.yml")
    workers(run)

    validate = command("validate", "Score a saved model, or existing risks, in another cohort.")
    validate.add_argument(
        "folder",
        type=Path,
        nargs="?",
        metavar="MODEL",
        help="a saved model; without one, only the study's existing risks are scored",
    )
    validate.add_argument("study", type=Path, metavar="STUDY.yml")
    validate.add_argument(
        "--recalibrate", type=Path, metavar="FOLDER", help="also save a recalibrated copy here"
    )
    validate.add_argument("--update", type=Path, metavar="FOLDER", help="or an updated copy")
    validate.add_argument("--refit", type=Path, metavar="FOLDER", help="or a new model")
    workers(validate)

    return parser


def _roles(args: argparse.Namespace) -> "Roles":
    """What the options that this command has say of the table's columns."""
    from misscvae_lite.data.reading.patients import Roles

    given = {name: value for name, value in vars(args).items() if name in Roles.model_fields}
    pairs = [pair.rpartition("=") for pair in given.pop("event_codes", [])]
    if not all(label and code.isdigit() for label, _, code in pairs):
        raise ValueError("--event-codes takes a label and its code, as in well=0 relapsed=1.")
    return Roles(**given, event_codes={label: int(code) for label, _, code in pairs})


def _times(args: argparse.Namespace) -> list[str]:
    """The times as they were typed, since they name columns."""
    try:
        list(map(float, args.times))
    except ValueError:
        raise ValueError("--times takes numbers with spaces between, such as 1 2.5.") from None
    return list(dict.fromkeys(args.times))


def _fit(args: argparse.Namespace) -> None:
    from misscvae_lite.table_commands import fit_table

    options = args.known_at_start, args.seed, args.device, args.dictionary
    say(fit_table(args.table, args.out, _roles(args), *options))


def _reading(args: argparse.Namespace) -> "Reading":
    from misscvae_lite.table_commands import Reading

    return Reading(args.trust, args.unknown_if_blank)


def _predict(args: argparse.Namespace) -> None:
    from misscvae_lite.table_commands import predict_table

    places = args.folder, args.table, args.out
    say(predict_table(*places, _roles(args), _reading(args), _times(args), args.cause))


def _adapt(args: argparse.Namespace) -> None:
    from misscvae_lite.table_commands import adapt_table

    say(adapt_table(args.folder, args.table, args.out, _roles(args), _reading(args)))


def _update(args: argparse.Namespace) -> None:
    from misscvae_lite.table_commands import update_table

    places = args.folder, args.table, args.out
    say(update_table(*places, _roles(args), _reading(args), args.same_outcome))


def _export(args: argparse.Namespace) -> None:
    from misscvae_lite.baselines import load_model
    from misscvae_lite.export import export_model

    words = args.outcome, args.population, args.time_unit
    export_model(load_model(args.folder), _times(args), args.out, *words)
    say(f"Wrote {args.out}. Give for_the_output_checker.html to whoever must approve it.")


def _new(args: argparse.Namespace) -> None:
    from misscvae_lite.report.new import new_study

    columns = args.duration, args.event, args.id, args.drop
    path = new_study(args.folder, args.study, args.table, *columns, time_unit=args.time_unit)
    say(f"Wrote {path}\nNext: misscvae run {path}")


def _import_for_a_study() -> None:
    # jsonschema does without this parser of web addresses, which takes a second to load.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    import_for_good("misscvae_lite.report.run")


def _validate(args: argparse.Namespace) -> None:
    _import_for_a_study()
    from misscvae_lite.report.validate import validate_model

    copies = args.recalibrate, args.update, args.refit
    say(f"Wrote {validate_model(args.folder, args.study, *copies, args.jobs, args.scheduler)}")


def _cohort(args: argparse.Namespace) -> None:
    from misscvae_lite.cprd import write_cohort

    say(write_cohort(args.study, args.out))


def _run(args: argparse.Namespace) -> None:
    _import_for_a_study()
    from misscvae_lite.report.run import run_study

    say(f"Wrote {run_study(args.study, args.jobs, args.scheduler)}")


#: Each command's handler, and the words in which it advises.
HANDLERS = {
    "fit": (_fit, FIT),
    "predict": (_predict, PREDICT),
    "adapt": (_adapt, PREDICT),
    "update": (_update, UPDATE),
    "export": (_export, PREDICT),
    "new": (_new, NEW),
    "cohort": (_cohort, STUDY),
    "run": (_run, STUDY),
    "validate": (_validate, STUDY),
}


def _progress(command: str) -> AbstractContextManager[None]:
    """A study shows each of its stages. Any other command is one stage."""
    return nullcontext() if command in ("run", "validate") else stage(f"misscvae {command}")


def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a Windows log may lack a name's characters
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # tidy up when Slurm ends a job
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}", file=sys.stderr)
        try:
            handler, remedies = HANDLERS[args.command]
            with worded(remedies), _progress(args.command):
                handler(args)
        except (ValueError, OSError) as error:
            say(f"Error: {error}", file=sys.stderr)
            return 1
        except KeyboardInterrupt:
            say("Interrupted.", file=sys.stderr)
            return 130
        except Exception as error:  # PyTorch and DuckDB each have their own way to say so
            if not (isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(str(error))):
                raise
            say(
                "Error: There is not enough memory. Close other programs, ask for a machine with "
                "more, or try fewer rows or columns. Earlier results are as they were.",
                file=sys.stderr,
            )
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
