"""Test a federation against free riders, inference about a site's data, and poisoning."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fedassay.api import run

__all__ = ["run"]


def __getattr__(name: str) -> object:
    """`run` is loaded on first use, since every job imports this file."""
    if name != "run":
        raise AttributeError(f"module 'fedassay' has no attribute '{name}'")
    return import_module("fedassay.api").run
