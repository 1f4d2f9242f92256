# Override any of these with `snakemake TARGET --config key=value`.

# Which shipped studies figures/all builds: demo, small, published or paper.
# By default paper under `--profile slurm`, and demo otherwise.
scale: null

# A study file of your own, built instead of the shipped ones.
study: null

# A folder of data files already fetched. It is never written to.
data_dir: null

# Train from round 0, ignoring checkpoints and finished runs.
fresh: false

# Try every stage on a few records and rounds, into figures/_rehearsal. It downloads nothing.
rehearse: false

# These replace what the studies ask for under `resources`.
ranks: null
device: null

# Keys for clusters and containers are in profiles/slurm/site.example.yaml.
