rule shard:
    """Deal the records to the clients of each run in one training job."""
    input:
        unpack(keyed("shard")),
    output:
        directory(WORK / "shard/{study}.{part}"),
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
        command("shard")
