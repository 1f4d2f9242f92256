rule plot:
    """Draw one figure, with the table that it plots and its caption."""
    input:
        unpack(named("figures/{study}/{figure}.pdf")),
    output:
        "figures/{study}/{figure}.pdf",
        report(
            "figures/{study}/{figure}.png",
            caption="../workflow/caption.rst",
            category="{study}",
            labels={"figure": "{figure}"},
        ),
        "figures/{study}/{figure}.csv",
        "figures/{study}/{figure}.txt",
    log:
        LOGS / "plot/{study}/{figure}.log",
    benchmark:
        LOGS / "plot/{study}/{figure}.tsv"
    group:
        "outputs-{study}"
    conda:
        ENVIRONMENT
    resources:
        **asks(mem_mb=2000, runtime=10),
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
    group:
        "outputs-{study}"
    conda:
        ENVIRONMENT
    resources:
        **asks(mem_mb=2000, runtime=10),
    shell:
        command("report")


rule index:
    """List every study's report, with a scorecard of their claims."""
    input:
        unpack(named("figures/index.html")),
    output:
        "figures/index.html",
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
        command("index")
