"""Digests of Python code, so that work is redone exactly when code that it uses has changed."""

import ast
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from fedassay.files import digest, file_digest

LIBRARY_ROOT = Path(__file__).parent.parent


def script_digest(script: Path) -> str:
    """Digest of a script and of all of fedassay that it imports."""
    return code_digest(LIBRARY_ROOT, script, within="fedassay")


@cache
def code_digest(root: Path, file: Path, within: str = "") -> str:
    files = imported_files(root, file, within)
    return digest(sorted((path.name, file_digest(path)) for path in files))


def imported_files(root: Path, file: Path, within: str = "") -> set[Path]:
    """`file` and every file under `root` that it imports, directly or not, without running any.

    `within` names the one top-level package to follow, where `root` holds other libraries too.
    """
    found: set[Path] = set()
    waiting = [file]
    while waiting:
        path = waiting.pop()
        if path not in found and path.is_file():
            found.add(path)
            modules = _imports(root, path)
            waiting += [module_file(root, m) for m in modules if within in ("", m.split(".")[0])]
    return found


def module_file(root: Path, module: str) -> Path:
    path = root.joinpath(*module.split("."))
    return path / "__init__.py" if (path / "__init__.py").is_file() else path.with_suffix(".py")


@cache
def _imports(root: Path, file: Path) -> frozenset[str]:
    tree = ast.parse(file.read_bytes(), str(file))
    package = file.relative_to(root).parent.parts if file.is_relative_to(root) else ()
    names = _imported_names(tree, package)
    return frozenset(".".join(name[:n]) for name in names for n in range(1, len(name) + 1))


def _imported_names(tree: ast.AST, package: tuple[str, ...]) -> Iterator[list[str]]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = list(package[: len(package) - node.level + 1]) if node.level else []
            base += node.module.split(".") if node.module else []
            yield from ([*base, alias.name] for alias in node.names)
