rule preprocess:
    """Store a data set once, for every study that reads it alike."""
    input:
        unpack(keyed("preprocess")),
    output:
        directory(WORK / "preprocess/{key}"),
    log:
        LOGS / "preprocess/{key}.log",
    benchmark:
        LOGS / "preprocess/{key}.tsv"
    conda:
        ENVIRONMENT
    resources:
        **asks(mem_mb=8000, runtime=120),
    shell:
        command("preprocess")


rule embed:
    """Replace images by a frozen backbone's features."""
    input:
        unpack(keyed("embed")),
    output:
        directory(WORK / "embed/{key}"),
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
        command("embed")
