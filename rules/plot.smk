PLOT = Jobs(FIGURES / "{study}/{figure}.pdf")
REPORT = Jobs(FIGURES / "{study}/report.html")
INDEX = Jobs(FIGURES / "index.html")


rule plot:
    """Draw one figure, with the table that it plots and its caption."""
    input:
        job=PLOT.file,
        study=PLOT.made_by("describe"),
        tables=PLOT.made_by("aggregate"),
        software=PLOT.software(),
    output:
        PLOT.output,
        report(
            FIGURES / "{study}/{figure}.png",
            caption="../workflow/caption.rst",
            category="{study}",
            labels={"figure": "{figure}"},
        ),
        FIGURES / "{study}/{figure}.csv",
        FIGURES / "{study}/{figure}.txt",
    log:
        LOGS / "plot/{study}/{figure}.log",
    benchmark:
        LOGS / "plot/{study}/{figure}.tsv"
    group:
        "outputs-{study}"
    conda:
        ENVIRONMENT
    resources:
        **asks(mem_mb=2000, runtime=10, tables_of=PLOT),
    shell:
        command()


rule report:
    """Put a study's summary and figures on one page."""
    input:
        job=REPORT.file,
        study=RESULTS / "{study}/study.json",
        tables=REPORT.made_by("aggregate"),
        figures=REPORT.made_by("plot"),
        software=REPORT.software(),
    output:
        REPORT.output,
    log:
        LOGS / "report/{study}.log",
    benchmark:
        LOGS / "report/{study}.tsv"
    group:
        "outputs-{study}"
    conda:
        ENVIRONMENT
    resources:
        **asks(mem_mb=2000, runtime=10, tables_of=REPORT),
    shell:
        command()


rule index:
    """List every study's report, with a scorecard of their claims."""
    input:
        job=INDEX.file,
        reports=INDEX.made_by("report"),
        software=INDEX.software(),
    output:
        INDEX.output,
        FIGURES / "scorecard.csv",
    log:
        LOGS / "index.log",
    benchmark:
        LOGS / "index.tsv"
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **asks(mem_mb=2000, runtime=10),
    shell:
        command()
