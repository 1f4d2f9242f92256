ATTACK = Jobs(WORK / "attack/{key}")


rule attack:
    """Fit one arm's inference attacker on its shadow runs."""
    input:
        job=ATTACK.file,
        data=ATTACK.made_by("preprocess", "embed"),
        shadows=ATTACK.made_by("train"),
        software=ATTACK.software(),
    output:
        ATTACK.output,
    log:
        LOGS / "attack/{key}.log",
    benchmark:
        LOGS / "attack/{key}.tsv"
    conda:
        ENVIRONMENT
    resources:
        **asks(mem_mb=2000, runtime=120),
    shell:
        command()
