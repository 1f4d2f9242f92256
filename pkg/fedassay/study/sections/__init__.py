"""The sections of a study file. Each key's docstring is its entry in the study reference."""
