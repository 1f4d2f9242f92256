rule image:
    """Build an image. Its name changes with its definition, pins and base, and nothing else."""
    output:
        IMAGES / "{kind,cpu|cuda}.{key}.sif",
    log:
        LOGS / "image/{kind}.{key}.log",
    benchmark:
        LOGS / "image/{kind}.{key}.tsv"
    localrule: True
    conda:
        ENVIRONMENT
    resources:
        root=shlex.quote(str(ROOT)),
        base=shlex.join(SOFTWARE.base()),
    shell:
        """
        image=$PWD/{output:q}
        (
            cd {resources.root}
            # These are the jobs' mounts. A build fails on a folder that its base lacks.
            unset APPTAINER_MOUNT
            # Not as an option, which Apptainer refuses before 1.4.
            export APPTAINER_MKSQUASHFS_ARGS='-Xcompression-level 1'
            apptainer build --force {resources.base} "$image.partial" containers/{wildcards.kind}.def
        ) 2>&1 | tee {log:q}
        mv "$image.partial" "$image"
        """


rule software:
    """Jobs wait for this, not for an image itself, so that a change of image reruns none."""
    input:
        images,
    output:
        WORK / "software/{owner,[^/]+}",
    log:
        LOGS / "software/{owner}.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        # Otherwise a deleted image would not be built again.
        present=lambda wildcards: [image.exists() for image in images(wildcards)],
    shell:
        "touch {output:q}"
