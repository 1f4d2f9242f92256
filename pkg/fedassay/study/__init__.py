"""Study files: their typed keys, their checks and the runs that they describe."""
