# Copy this to site.yaml, which git ignores, and set what your cluster needs.
# `--config key=value` overrides any key, and the keys of config/config.yaml work here too.

# partition: compute         # default: the cluster's
# gpu_partition: gpu         # for jobs that ask for GPUs; default: partition
# account: my-project
# gpu_type: a100
# use_gpus: false            # train on CPUs, whatever the studies ask for
# max_mem_mb: 64000          # no request or retry asks for more memory than this
# max_runtime: 1440          # nor for more minutes

# launcher: srun --mpi=pmi2 --kill-on-bad-exit --cpus-per-task={threads} --ntasks={ranks}
# ranks_per_node: 4          # default: SLURM places the ranks

# containers: false          # use the Python that runs Snakemake
# base_image: docker://mambaorg/micromamba:2.0.5    # or a SIF file or folder; needs micromamba
# image: /path/to/cpu.sif    # prebuilt, so that none is built
# cuda_image: /path/to/cuda.sif
# bind: [/scratch]           # more folders to show inside containers
