"""The `fedassay` command."""

import argparse
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from fedassay.errors import FedassayError, listed
from fedassay.plugins import plain_message
from fedassay.study.load import load_study
from fedassay.workflow.launch import launch
from fedassay.workflow.paths import FIGURES, RESULTS
from fedassay.workflow.plan import Plan
from fedassay.workflow.session import find_data_dir

MOST_CELLS_SHOWN = 40


def init(arguments: argparse.Namespace) -> None:
    """Write a commented study to start from."""
    if arguments.study.exists():
        raise FedassayError(f"{arguments.study} exists. Name another file, or move it away.")
    arguments.study.write_bytes(Path(__file__).with_name("template.yaml").read_bytes())
    print(f"Wrote {arguments.study}. Edit it, or run it as it is with `fedassay run`.")


def check(arguments: argparse.Namespace) -> None:
    """Check a study, its data and its model, and print its runs and rough cost. Trains nothing."""
    plan = Plan(load_study(arguments.study), find_data_dir(arguments.data_dir))
    study = plan.study
    from fedassay.workflow.forecast import Forecast

    forecast = Forecast(plan)
    forecast.add_all()
    runs = len(study.cells) * len(study.seeds)
    print(f"{study.name}: {runs:,} runs, on seeds {listed(study.seeds, 10)}")
    for cell in study.cells[:MOST_CELLS_SHOWN] if study.cells[0].swept else []:
        print("  " + "; ".join(f"{key} = {value}" for key, value in cell.swept.items()))
    if len(study.cells) > MOST_CELLS_SHOWN:
        print(f"  and {len(study.cells) - MOST_CELLS_SHOWN:,} more settings")
    for dataset in filter(None, forecast.datasets.values()):
        info = dataset.info
        print(f"Data: {info.description}. Classes: {listed(info.class_names, 12)}.", *info.notes)
        if info.site_names:
            print(f"Sites: {listed(info.site_names, 20)}.")
    trainings = f"{len(plan.phases):,} trainings, with baselines and shadows"
    if None in forecast.datasets.values():
        rounds = sum(phase.settings.training.length for phase in plan.phases.values())
        print(f"Cost: {trainings}; {rounds:,} rounds. The time is known once the data are fetched.")
    else:
        minutes = forecast.seconds / 60
        time = f"{max(1, round(minutes))} min" if minutes < 120 else f"{minutes / 60:,.0f} hours"
        print(f"Cost: {trainings}; {forecast.steps:,} local steps; roughly {time} on one core.")


def plan(arguments: argparse.Namespace) -> None:
    """Print each site's noise and ε, and the saving over uniform noise. Trains nothing."""
    from fedassay.analysis.plan_text import plan_text
    from fedassay.analysis.results import Results

    study = load_study(arguments.study)
    if not study.uses("privacy"):
        raise FedassayError(f"{arguments.study}: has nothing to plan. Add a privacy section.")
    folder = RESULTS / study.name
    _launch(arguments, [str(folder / "study.json"), str(folder / "allocation.csv")])
    print(plan_text(Results(folder)))


def run(arguments: argparse.Namespace) -> None:
    """Train what a study still lacks, and build its tables, figures and report in this folder."""
    name = load_study(arguments.study).name
    _launch(arguments, ["figures/all"])
    print(f"Tables: {RESULTS / name}\nReport: {FIGURES / name / 'report.html'}")


def _launch(arguments: argparse.Namespace, targets: list[str]) -> None:
    config = {
        "study": str(arguments.study),
        "data_dir": arguments.data_dir,
        "fresh": getattr(arguments, "fresh", False),
    }
    launch(targets, config, arguments.cores)


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number of 1 or more")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "fedassay", description="Test a federation against free riders, inference and poisoning."
    )
    parser.add_argument("--version", action="version", version=version("fedassay"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in (init, check, plan, run):
        own = commands.add_parser(
            command.__name__, help=command.__doc__, description=command.__doc__
        )
        own.set_defaults(command=command)
        own.add_argument(
            "study", nargs="?", type=Path, default="study.yaml", help="default: %(default)s"
        )
        if command is not init:
            own.add_argument("--data-dir", help="a folder of data files already fetched")
        if command in (plan, run):
            own.add_argument("--cores", type=_count, help="default: all")
        if command is run:
            own.add_argument("--fresh", action="store_true", help="train again from round 0")
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    arguments = _parser().parse_args(argv)
    try:
        arguments.command(arguments)
    except KeyboardInterrupt:
        sys.exit("fedassay: stopped. The same command continues from here.")
    except Exception as error:
        message = plain_message(error)
        if message is None:
            raise
        is_named = arguments.study.name in message
        sys.exit(f"fedassay: error: {'' if is_named else f'{arguments.study}: '}{message}")
