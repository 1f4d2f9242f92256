PREPROCESS = Jobs(WORK / "preprocess/{key}")
EMBED = Jobs(WORK / "embed/{key}")


rule preprocess:
    """Store a data set once, for every study that reads it alike."""
    input:
        job=PREPROCESS.file,
        files=PREPROCESS.made_by("download"),
        software=PREPROCESS.software(),
    output:
        directory(PREPROCESS.output),
    log:
        LOGS / "preprocess/{key}.log",
    benchmark:
        LOGS / "preprocess/{key}.tsv"
    conda:
        ENVIRONMENT
    resources:
        **asks(mem_mb=8000, runtime=120),
    shell:
        command()


rule embed:
    """Replace images by a frozen backbone's features."""
    input:
        job=EMBED.file,
        images=EMBED.made_by("preprocess"),
        backbone=EMBED.made_by("download"),
        software=EMBED.software(),
    output:
        directory(EMBED.output),
    log:
        LOGS / "embed/{key}.log",
    benchmark:
        LOGS / "embed/{key}.tsv"
    conda:
        ENVIRONMENT
    threads: 8
    resources:
        **asks(mem_mb=4000, runtime=240, threads=8),
    shell:
        command()
