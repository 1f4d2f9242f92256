from fedassay.declare import Table
from fedassay.registry import declared


rule describe:
    """Record the resolved study, its data and the libraries' versions."""
    input:
        unpack(named("results/{study}/study.json")),
    output:
        "results/{study}/study.json",
    log:
        LOGS / "describe/{study}.log",
    benchmark:
        LOGS / "describe/{study}.tsv"
    # On the terminal and before any training, so that its warnings are seen.
    priority: 10
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **asks(mem_mb=2000, runtime=10),
    shell:
        command("describe")


rule aggregate:
    """Gather one table from the runs' records."""
    input:
        unpack(named("results/{study}/{table}.csv")),
    output:
        "results/{study}/{table}.csv",
    log:
        LOGS / "aggregate/{study}/{table}.log",
    benchmark:
        LOGS / "aggregate/{study}/{table}.tsv"
    wildcard_constraints:
        table="|".join(n for n, t in declared(Table).items() if t.needs != "tables"),
    conda:
        ENVIRONMENT
    resources:
        **asks(mem_mb=3000, runtime=10),
    shell:
        command("aggregate")


rule derive:
    """Compute one table from other tables."""
    input:
        unpack(named("results/{study}/{table}.csv")),
    output:
        "results/{study}/{table}.csv",
    log:
        LOGS / "derive/{study}/{table}.log",
    benchmark:
        LOGS / "derive/{study}/{table}.tsv"
    wildcard_constraints:
        table="(?!(?:%s)[.])[^/]+"
        % "|".join(n for n, t in declared(Table).items() if t.needs != "tables"),
    group:
        "outputs-{study}"
    conda:
        ENVIRONMENT
    resources:
        **asks(mem_mb=2000, runtime=10),
    shell:
        command("aggregate")


rule weights:
    """Gather the runs' final weights."""
    input:
        unpack(named("results/{study}/weights")),
    output:
        directory("results/{study}/weights"),
    log:
        LOGS / "weights/{study}.log",
    benchmark:
        LOGS / "weights/{study}.tsv"
    conda:
        ENVIRONMENT
    resources:
        **asks(mem_mb=2000, runtime=10),
    shell:
        command("weights")


rule export:
    """Write the tables as Parquet, LaTeX and Excel."""
    input:
        unpack(named("results/{study}/export")),
    output:
        directory("results/{study}/export"),
    log:
        LOGS / "export/{study}.log",
    benchmark:
        LOGS / "export/{study}.tsv"
    group:
        "outputs-{study}"
    conda:
        ENVIRONMENT
    resources:
        **asks(mem_mb=3000, runtime=10),
    shell:
        command("export")
