"""The pages that present a study, built from its result tables and figures alone."""
