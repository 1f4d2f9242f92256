"""The `inference` section."""

from fedassay import declare
from fedassay.study.methods import MethodSection, with_methods


@with_methods
class Inference(MethodSection):
    """An attack that learns about the clients' data from what they send."""

    kind = declare.Inference

    name: str = "tadi"
    """The attack."""
