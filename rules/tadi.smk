rule tadi_fit:
    """Fit the attacker's regressors on the shadows' rows."""
    input:
        unpack(keyed("tadi_fit")),
    output:
        WORK / "tadi_fit/{key}",
    log:
        LOGS / "tadi_fit/{key}.log",
    benchmark:
        LOGS / "tadi_fit/{key}.tsv"
    conda:
        ENVIRONMENT
    resources:
        **asks(mem_mb=2000, runtime=120),
    shell:
        command("tadi_fit")
