rule train:
    """Train a group of runs or shadows, resuming or reusing what the store holds."""
    input:
        unpack(keyed("train")),
    output:
        directory(WORK / "train/{key}"),
    log:
        LOGS / "train/{key}.log",
    benchmark:
        LOGS / "train/{key}.tsv"
    conda:
        ENVIRONMENT
    threads: asked("threads")
    resources:
        mem_mb=asked("mem_mb"),
        runtime=asked("runtime"),
    shell:
        command("train", "{input.job:q} {output:q} 1 auto")
