rule download:
    """Fetch one published file that data_dir does not hold."""
    output:
        DOWNLOADS / "{file}",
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
        command("download", "{wildcards.file:q} {output:q}")


rule download_model:
    """Fetch pretrained weights from the Hugging Face Hub."""
    output:
        directory(HUB / "{repository}"),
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
        command("download_model", "{wildcards.repository:q} {output:q}")
