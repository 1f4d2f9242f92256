rule train:
    """Train a group of runs or shadows, resuming or reusing what the store holds."""
    input:
        unpack(keyed("train")),
    output:
        directory(WORK / "train/{study}.{part}"),
    log:
        LOGS / "train/{study}.{part}.log",
    benchmark:
        LOGS / "train/{study}.{part}.tsv"
    conda:
        training_environment
    threads: training_cores
    resources:
        **study_asks(),
    shell:
        command("train", "{input.job:q} {output:q} {resources.tasks} {resources.device}")
