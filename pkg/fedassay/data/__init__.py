"""Data sets, from their sources to each client's shard."""
