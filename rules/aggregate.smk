DESCRIBE = Jobs(WORK / "describe/{key}")
PROVENANCE = Jobs(RESULTS / "{study}/study.json")
TABLE = Jobs(RESULTS / "{study}/{table}.csv")
WEIGHTS = Jobs(RESULTS / "{study}/weights/inputs.json")
EXPORT = Jobs(RESULTS / "{study}/export/runs.parquet")


rule describe:
    """Describe the resolved study and its data, for the tables and figures."""
    input:
        job=DESCRIBE.file,
        data=DESCRIBE.made_by("preprocess", "embed"),
        software=DESCRIBE.software(),
    output:
        DESCRIBE.output,
    log:
        LOGS / "describe/{key}.log",
    benchmark:
        LOGS / "describe/{key}.tsv"
    # On the terminal and before any training, so that its warnings are seen.
    priority: 10
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **asks(mem_mb=2000, runtime=10),
    shell:
        command()


rule aggregate:
    """Gather one table from the runs' data, records or attackers."""
    input:
        job=TABLE.file,
        study=TABLE.made_by("describe"),
        data=TABLE.made_by("preprocess", "embed"),
        records=TABLE.made_by("train"),
        attackers=TABLE.made_by("attack"),
        tables=TABLE.made_by("aggregate"),
        software=TABLE.software(),
    output:
        TABLE.output,
    log:
        LOGS / "aggregate/{study}/{table}.log",
    benchmark:
        LOGS / "aggregate/{study}/{table}.tsv"
    wildcard_constraints:
        table=FROM_RUNS,
    conda:
        ENVIRONMENT
    resources:
        **asks(mem_mb=3000, runtime=60, tables_of=TABLE),
    shell:
        command()


rule derive:
    """Compute one table from other tables."""
    input:
        job=TABLE.file,
        study=TABLE.made_by("describe"),
        tables=TABLE.made_by("aggregate"),
        software=TABLE.software(),
    output:
        TABLE.output,
    log:
        LOGS / "derive/{study}/{table}.log",
    benchmark:
        LOGS / "derive/{study}/{table}.tsv"
    wildcard_constraints:
        table=rf"(?!(?:{FROM_RUNS})\.)\w+",
    group:
        "outputs-{study}"
    conda:
        ENVIRONMENT
    resources:
        **asks(mem_mb=2000, runtime=10, tables_of=TABLE),
    shell:
        command()


rule provenance:
    """Record the study, its claims and the libraries' versions beside its tables."""
    input:
        job=PROVENANCE.file,
        study=PROVENANCE.made_by("describe"),
        runs=RESULTS / "{study}/runs.csv",
        weights=WEIGHTS.output,
        software=PROVENANCE.software(),
    output:
        PROVENANCE.output,
    log:
        LOGS / "provenance/{study}.log",
    benchmark:
        LOGS / "provenance/{study}.tsv"
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **asks(mem_mb=2000, runtime=10),
    shell:
        command()


rule weights:
    """Link the runs' final weights, and say how to prepare records for them."""
    input:
        job=WEIGHTS.file,
        data=WEIGHTS.made_by("preprocess", "embed"),
        records=WEIGHTS.made_by("train"),
        software=WEIGHTS.software(),
    output:
        WEIGHTS.output,
    log:
        LOGS / "weights/{study}.log",
    benchmark:
        LOGS / "weights/{study}.tsv"
    conda:
        ENVIRONMENT
    resources:
        **asks(mem_mb=2000, runtime=10),
    shell:
        command()


rule export:
    """Write every table as Parquet, LaTeX and Excel."""
    input:
        job=EXPORT.file,
        tables=EXPORT.made_by("aggregate"),
        software=EXPORT.software(),
    output:
        EXPORT.output,
    log:
        LOGS / "export/{study}.log",
    benchmark:
        LOGS / "export/{study}.tsv"
    group:
        "outputs-{study}"
    conda:
        ENVIRONMENT
    resources:
        **asks(mem_mb=3000, runtime=10, tables_of=EXPORT),
    shell:
        command()
