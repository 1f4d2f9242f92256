"""TADI: inferring a client's class mix from its updates."""
