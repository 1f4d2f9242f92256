TRAIN = Jobs(WORK / "train/{study}.{part}")


rule train:
    """Train a group of runs or shadows, resuming or reusing what the store holds."""
    input:
        job=TRAIN.file,
        data=TRAIN.made_by("preprocess", "embed"),
        shards=TRAIN.made_by("shard"),
        weights=TRAIN.made_by("download"),
        software=TRAIN.software("{study}"),
    output:
        directory(TRAIN.output),
    log:
        LOGS / "train/{study}.{part}.log",
    benchmark:
        LOGS / "train/{study}.{part}.tsv"
    conda:
        training_environment
    threads: training_cores
    resources:
        **study_asks(TRAIN),
        fresh=str(SESSION.config.fresh),
    shell:
        command("{resources.tasks} {resources.device} {resources.fresh}")
