rule plot:
    """Draw one figure, with the table that it plots and its caption."""
    input:
        unpack(named("figures/{study}/{figure}.pdf")),
    output:
        multiext("figures/{study}/{figure}", ".pdf", ".png", ".csv", ".txt"),
    log:
        LOGS / "plot/{study}/{figure}.log",
    benchmark:
        LOGS / "plot/{study}/{figure}.tsv"
    conda:
        ENVIRONMENT
    resources:
        mem_mb=2000,
        runtime=10,
    shell:
        command("plot")


rule report:
    """Put a study's summary and figures on one page."""
    input:
        unpack(named("figures/{study}/report.html")),
    output:
        "figures/{study}/report.html",
    log:
        LOGS / "report/{study}.log",
    benchmark:
        LOGS / "report/{study}.tsv"
    conda:
        ENVIRONMENT
    resources:
        mem_mb=2000,
        runtime=10,
    shell:
        command("report")
