"""A digest of a recipe: its values, and all the code and constants that it uses."""

import hashlib
import sys
from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from functools import cached_property, partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np


def fingerprint(*values: Any) -> str:
    """Ten hex digits. Comments, docstrings and the code of other packages do not count."""
    return hashlib.sha256(repr(list(_walk(values, {}))).encode()).hexdigest()[:10]


def _walk(value: Any, seen: dict[int, Any]) -> Iterator[object]:
    if value is None or isinstance(value, str | bytes | int | float | range | slice):
        yield value
    elif isinstance(value, np.ndarray):
        yield value.tobytes()
    elif isinstance(value, Path):  # such as a teacher's weights
        yield from (hashlib.sha256(f.read_bytes()).digest() for f in _weights(value))
    elif isinstance(value, set | frozenset):
        yield sorted(map(repr, value))
    elif isinstance(value, list | tuple | Mapping):
        for item in value.items() if isinstance(value, Mapping) else value:
            yield from _walk(item, seen)
    elif id(value) not in seen:
        seen[id(value)] = value
        yield from _walk(_parts(value), seen)


def _parts(value: Any) -> list[Any]:
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, property | cached_property):
        return [value.fget if isinstance(value, property) else value.func]
    if isinstance(value, ModuleType):
        return []
    if hasattr(value, "__wrapped__"):
        return [value.__wrapped__]
    if not _is_ours(value if isinstance(value, type | FunctionType) else type(value)):
        return [getattr(value, "__qualname__", type(value).__qualname__)]
    if isinstance(value, FunctionType):
        return _function(value)
    if isinstance(value, type):
        kept = {
            k: v for k, v in vars(value).items() if k[:2] != "__" or isinstance(v, FunctionType)
        }
        return [value.__bases__, kept]
    return [type(value), vars(value) if is_dataclass(value) else None]


def _function(function: FunctionType) -> list[Any]:
    """Its bytecode, and each global, attribute of a module and enclosed value that it names."""
    codes = list(_nested(function.__code__))
    names = [name for code in codes for name in code.co_names]
    used = [function.__globals__[name] for name in names if name in function.__globals__]
    modules = [value for value in used if isinstance(value, ModuleType) and _is_ours(value)]
    used += [vars(module)[name] for module in modules for name in names if name in vars(module)]
    constants = [c for code in codes for c in code.co_consts if not isinstance(c, CodeType)]
    enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
    return [
        [code.co_code for code in codes],
        [c for c in constants if c is not None and c is not function.__doc__],
        [names, used, enclosed, function.__defaults__, function.__kwdefaults__],
    ]


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _is_ours(value: Any) -> bool:
    """Whether it is capsulelib's or the user's, and not Python's or an installed package's."""
    name = value.__name__ if isinstance(value, ModuleType) else value.__module__ or ""
    package, file = name.partition(".")[0], getattr(sys.modules.get(name), "__file__", None) or ""
    installed = package in sys.stdlib_module_names or "-packages" in file
    return package in ("capsulelib", "__main__") or not installed


def _weights(path: Path) -> list[Path]:
    return [path] if path.is_file() else sorted(path.glob("*.safetensors"))
