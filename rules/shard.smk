SHARD = Jobs(WORK / "shard/{study}.{part}")


rule shard:
    """Deal the records to the clients, once for all training jobs that hold them alike."""
    input:
        job=SHARD.file,
        data=SHARD.made_by("preprocess", "embed"),
        software=SHARD.software(),
    output:
        directory(SHARD.output),
    log:
        LOGS / "shard/{study}.{part}.log",
    benchmark:
        LOGS / "shard/{study}.{part}.tsv"
    group:
        "shards-{study}"
    conda:
        ENVIRONMENT
    resources:
        **asks(mem_mb=2000, runtime=5),
    shell:
        command()
