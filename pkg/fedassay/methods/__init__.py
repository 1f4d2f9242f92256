"""The methods that have several parts. Each package declares them in its `__init__.py`."""
