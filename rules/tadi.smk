rule tadi_features:
    """Turn the shadow runs into one row for each client."""
    input:
        unpack(keyed("tadi_features")),
    output:
        WORK / "tadi_features/{key}",
    log:
        LOGS / "tadi_features/{key}.log",
    benchmark:
        LOGS / "tadi_features/{key}.tsv"
    conda:
        ENVIRONMENT
    resources:
        **asks(mem_mb=2000, runtime=10),
    shell:
        command("tadi_features")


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


rule tadi_score:
    """Let the attacker guess each target client's sensitive share."""
    input:
        unpack(named("results/{study}/guesses.csv")),
    output:
        "results/{study}/guesses.csv",
    log:
        LOGS / "tadi_score/{study}.log",
    benchmark:
        LOGS / "tadi_score/{study}.tsv"
    conda:
        ENVIRONMENT
    resources:
        **asks(mem_mb=2000, runtime=10),
    shell:
        command("tadi_score")
