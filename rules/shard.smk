rule shard:
    """Deal the records to the clients of each run in one training job."""
    input:
        unpack(keyed("shard")),
    output:
        directory(WORK / "shard/{key}"),
    log:
        LOGS / "shard/{key}.log",
    benchmark:
        LOGS / "shard/{key}.tsv"
    conda:
        ENVIRONMENT
    resources:
        mem_mb=2000,
        runtime=10,
    shell:
        command("shard")
