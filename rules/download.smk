FILES = Jobs(WORKSPACE.downloads / "{file}")
MODELS = Jobs(WORKSPACE.hub / "{repository}")


rule download:
    """Fetch one published file that data_dir does not hold."""
    input:
        job=FILES.file,
    output:
        FILES.output,
    log:
        LOGS / "download/{file}.log",
    benchmark:
        LOGS / "download/{file}.tsv"
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **on_host(mem_mb=1000, runtime=240),
    shell:
        command()


rule download_model:
    """Fetch pretrained weights from the Hugging Face Hub."""
    input:
        job=MODELS.file,
    output:
        directory(MODELS.output),
    log:
        LOGS / "download_model/{repository}.log",
    benchmark:
        LOGS / "download_model/{repository}.tsv"
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        **on_host(mem_mb=1000, runtime=60),
    shell:
        command()
