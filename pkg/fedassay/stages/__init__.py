"""The stages of a study, each a function of its module's name that writes one `output`.

Snakemake's script and `fedassay.run` both call them, with the arguments that the plan works out.
"""
