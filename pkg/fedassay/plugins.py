"""Users' own code, named as "file.py:function" or "module:function"."""

import ast
import importlib
import importlib.machinery
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any

from fedassay.errors import FedassayError, suggest
from fedassay.imports import code_digest, imported_files, module_file

_user_files: set[Path] = set()


def is_plugin(name: str) -> bool:
    return ":" in name


@dataclass(frozen=True)
class Plugin:
    """A user's function. Locating and hashing it never runs the user's code."""

    target: str
    function: str
    root: Path
    file: Path

    @classmethod
    def find(cls, name: str, folder: Path) -> "Plugin":
        target, _, function = name.rpartition(":")
        if target.endswith(".py"):
            file = (folder / Path(target).expanduser()).resolve()
            if not file.is_file():
                raise FedassayError(f"there is no file {file}. Paths start at the study's folder.")
            return cls(target, function, file.parent, file)
        root = _module_root(target.split(".")[0], folder)
        if root is None or not module_file(root, target).is_file():
            raise FedassayError(
                f"there is no module '{target}'. Install it, put it beside the study, "
                "or name a file as 'file.py:function'."
            )
        return cls(target, function, root, module_file(root, target))

    def check(self) -> None:
        try:
            imported_files(self.root, self.file, self._package)
        except SyntaxError as error:
            raise FedassayError(
                f"{error.filename}, line {error.lineno}: {error.msg}. Correct that line."
            ) from None
        nodes = list(ast.walk(ast.parse(self.file.read_bytes())))
        names = [n.name for n in nodes if isinstance(n, ast.FunctionDef | ast.ClassDef)]
        imported = {n.asname or n.name for n in nodes if isinstance(n, ast.alias)}
        assigned = {n.id for n in nodes if isinstance(n, ast.Name)}
        if not {self.function, "*"} & {*names, *imported, *assigned}:
            remedy = suggest(self.function, names) if names else "Define it there."
            raise FedassayError(f"{self.target} has no function '{self.function}'. {remedy}")

    def digest(self) -> str:
        return code_digest(self.root, self.file, self._package)

    def load(self, options: dict[str, Any], *arguments: str) -> Callable[..., Any]:
        """The function with `options` bound, checked to take `arguments` by position."""
        _user_files.update(imported_files(self.root, self.file, self._package))
        if str(self.root) not in sys.path:
            sys.path.append(str(self.root))
        is_file = self.target.endswith(".py")
        module = _run_file(self.file) if is_file else importlib.import_module(self.target)
        function: Any = getattr(module, self.function, None)
        try:
            inspect.signature(function).bind(*arguments, **options)
        except TypeError as error:
            raise FedassayError(
                f"{self.target}:{self.function} cannot be called ({error}). "
                f"Define it as {self.function}({', '.join([*arguments, *options])})."
            ) from None
        return partial(function, **options)

    @property
    def _package(self) -> str:
        installed = self.root.name in ("site-packages", "dist-packages")
        return self.target.split(".")[0] if installed else ""


def plain_message(error: Exception) -> str | None:
    """What to tell the user, pointing into their own code if the error passed through it. None
    for a fault of fedassay's own, which deserves its traceback."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if Path(frame.filename).resolve() in _user_files:
            return (
                f"{frame.filename}, line {frame.lineno}, in {frame.name}: "
                f"{type(error).__name__}: {error}. Correct that code."
            )
    return str(error) if isinstance(error, FedassayError | OSError) else None


def _module_root(top: str, folder: Path) -> Path | None:
    if not top.isidentifier():
        return None
    beside_study = [str(folder.resolve())]
    spec = importlib.util.find_spec(top) or importlib.machinery.PathFinder.find_spec(
        top, beside_study
    )
    if spec is None:
        return None
    location = next(iter(spec.submodule_search_locations or []), spec.origin)
    return Path(location).resolve().parent if location else None


@cache
def _run_file(file: Path) -> ModuleType:
    # Compiled afresh: Python's bytecode cache misses an edit that keeps the size and the second.
    module = ModuleType(f"fedassay_plugin_{file.stem}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    exec(compile(file.read_bytes(), file, "exec"), module.__dict__)
    return module
