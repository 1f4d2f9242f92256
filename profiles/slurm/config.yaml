# Settings of your own cluster belong in site.yaml, beside this file.
executor: slurm
jobs: 100
local-cores: 2
software-deployment-method: apptainer
keep-going: true
# Each retry asks for more memory and time, and training resumes from its checkpoint.
retries: 2
latency-wait: 60

# sacct needs an accounting database, and without one it waits for ever.
slurm-status-command: squeue
slurm-init-seconds-before-status-checks: 10
slurm-pass-command-as-script: true
slurm-logdir: results/_logs/slurm

# Short jobs are submitted in groups, which run four at a time. Larger groups, or groups that wait
# for hundreds of training jobs, make Snakemake slow.
resources:
  slurm_lanes: 4
group-components:
  shards-{study}: 16
# The workflow knows this profile by this key. A `config` key would be lost to any --config.
set-resource-scopes:
  slurm_lanes: local
