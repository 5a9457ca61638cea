"""Imports run one way."""

import ast
from pathlib import Path

import keras_prep

LEVELS = [
    *("typing", "text", "serialization", "validation", "internals", "kernels", "masks", "sentinel"),
    *("graph", "recurrence", "packing", "padded", "rules", "running", "analysis", "wrapping"),
    *("layers", "scoring", "model", "check", "dl4j", "cli"),
]


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module == "keras_prep":
            yield from (alias.name for alias in node.names if alias.name in LEVELS)
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("keras_prep."):
            yield node.module.split(".")[1]


def test_no_part_imports_a_later_one():
    package = Path(keras_prep.__file__).parent
    for path in set(package.rglob("*.py")) - {package / "__init__.py"}:
        level = LEVELS.index(path.relative_to(package).parts[0].removesuffix(".py"))
        assert all(LEVELS.index(part) <= level for part in imported_parts(path)), path
