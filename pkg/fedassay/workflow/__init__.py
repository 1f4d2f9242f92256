"""The jobs of a study, as Snakemake sees them."""
