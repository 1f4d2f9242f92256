"""Write one table from other tables."""

from pathlib import Path
from typing import Any

from fedassay.analysis.comparisons import equivalence_table, pareto_table
from fedassay.analysis.inference import inference_table
from fedassay.analysis.results import Results, write_table
from fedassay.workflow.script import run_job


def main(job: dict[str, Any], output: Path) -> None:
    results = Results(Path(job["results"]))
    if job["table"] == "inference":
        table = inference_table(results.table("guesses"))
    else:
        compare = {"equivalence": equivalence_table, "pareto": pareto_table}[job["table"]]
        table = compare(results.table("runs"), results.varied)
    write_table(table, output)


run_job(main)
