"""Rules that turn the clients' updates into one."""
