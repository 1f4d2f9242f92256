"""FACT: contributions, penalties and settlement."""
