"""The graph of a federation, and how models mix over it."""
