"""Digests of functions that exist only in memory, such as a notebook's.

A digest covers a function's instructions and all that it refers to: defaults, enclosed and global
values, and the user's other functions, classes and modules. Libraries count by name.
"""

import copyreg
import dis
import hashlib
import importlib.util
import sys
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from fedassay.errors import FedassayError
from fedassay.files import digest

INSTALLED = {"site-packages", "dist-packages"}
"""The names of the folders that hold libraries."""
_BOOKKEEPING = {
    *("__builtins__", "__cached__", "__file__", "__loader__", "__path__", "__spec__"),
    *("__dict__", "__doc__", "__firstlineno__", "__slotnames__", "__weakref__", "_abc_impl"),
    *("__annotations__", "__dataclass_fields__", "__dataclass_params__", "__warningregistry__"),
}


def function_digest(function: object) -> str:
    return digest(_Describer().describe(function))


def is_library(module: str | None) -> bool:
    """Whether a module is installed, as opposed to the user's own."""
    top = (module or "__main__").partition(".")[0]
    if top == "fedassay" or top in sys.stdlib_module_names:
        return True
    if top in sys.modules:
        file = getattr(sys.modules[top], "__file__", None)
    else:
        file = getattr(importlib.util.find_spec(top), "origin", None)
    return top != "__main__" and not INSTALLED.isdisjoint(Path(file or "").parts)


class _Describer:
    def __init__(self) -> None:
        self._open: list[int] = []
        self._done: dict[int, tuple[object, str]] = {}

    def describe(self, value: Any) -> str:
        if value is None or type(value) in (bool, int, float, complex, str, bytes):
            return repr(value)
        if id(value) in self._open:
            return f"itself, {self._open[::-1].index(id(value))} levels up"
        if id(value) not in self._done:
            self._open.append(id(value))
            parts = [self.describe(part) for part in self._parts(value)]
            self._open.pop()
            ordered = sorted(parts) if isinstance(value, set | frozenset) else parts
            # The value is kept, so that no other can take its id.
            self._done[id(value)] = value, digest([type(value).__name__, ordered])
        return self._done[id(value)][1]

    def _parts(self, value: Any) -> list[Any]:
        if type(value) in (list, tuple, set, frozenset):
            return list(value)
        if type(value) is dict:
            return [part for item in value.items() for part in item]
        match value:
            case ModuleType():
                return [value.__name__, is_library(value.__name__) or _own(vars(value))]
            case type() if is_library(value.__module__):
                return [value.__module__, value.__qualname__]
            case type():
                return [value.__bases__, _own(vars(value))]
            case FunctionType():
                return _function_parts(value)
            case CodeType():
                steps = [(step.opname, step.argval) for step in dis.get_instructions(value)]
                counts = value.co_argcount, value.co_kwonlyargcount
                return [steps, counts, value.co_varnames, value.co_exceptiontable]
            case staticmethod() | classmethod():
                return [value.__func__]
            case property():
                return [value.fget, value.fset]
            case cached_property():
                return [value.func]
            case np.ndarray() if not value.dtype.hasobject:
                return [str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).digest()]
        if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
            octets = (
                value.detach().to_dense().cpu().contiguous().flatten().view(torch.uint8).numpy()
            )
            return [str(value.dtype), tuple(value.shape), value.requires_grad, octets]
        if hasattr(value, "__wrapped__"):
            return [value.__wrapped__]
        if hasattr(value, "__objclass__") and hasattr(value, "__name__"):
            return [value.__name__]
        return _pickled_parts(value)


def _function_parts(function: FunctionType) -> list[Any]:
    if is_library(function.__globals__.get("__name__")):
        # A library's decorator may enclose a function of the user's.
        wrapped = getattr(function, "__wrapped__", None)
        return [function.__module__, function.__qualname__, wrapped]
    steps = list(_all_steps(function.__code__))
    names = sorted({s.argval for s in steps if s.opname in ("LOAD_GLOBAL", "LOAD_NAME")})
    imported = sorted({s.argval for s in steps if s.opname == "IMPORT_NAME" and s.argval})
    return [
        function.__code__,
        function.__defaults__,
        function.__kwdefaults__,
        vars(function),
        [cell.cell_contents for cell in function.__closure__ or ()],
        {name: function.__globals__[name] for name in names if name in function.__globals__},
        [importlib.import_module(name) for name in imported if not is_library(name)],
    ]


def _all_steps(code: CodeType) -> Iterator[dis.Instruction]:
    for step in dis.get_instructions(code):
        yield from _all_steps(step.argval) if isinstance(step.argval, CodeType) else [step]


def _own(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if name not in _BOOKKEEPING}


def _pickled_parts(value: Any) -> list[Any]:
    """What `pickle` would save of an object."""
    try:
        reduce = copyreg.dispatch_table.get(type(value))
        reduced = reduce(value) if reduce else value.__reduce_ex__(4)
    except TypeError:
        raise FedassayError(
            f"a function of the study refers to a {type(value).__name__}, in which no change can "
            "be seen. Create that object inside the function."
        ) from None
    if isinstance(reduced, str):
        return [getattr(value, "__module__", None), reduced]
    return [list(part) if isinstance(part, Iterator) else part for part in reduced]
