"""What a function or an object refers to: its closure, globals, defaults and attributes."""

import contextlib
import dis
import functools
import inspect
import site
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

# Their code refers to no model of the user's, although their objects may hold one.
_LIBRARIES = frozenset(
    {"numpy", "scipy", "sklearn", "pandas", "polars", "pyarrow", "joblib", "threadpoolctl", "matplotlib", "riskcert"}
    | {"xgboost", "lightgbm", "onnxruntime", "torch", "transformers", "pytest", "_pytest", "IPython"}
    | sys.stdlib_module_names
)
PLAIN = (type(None), str, bytes, int, float, complex, np.generic)
# These change with no change to the model: a stamp, an address, a cache, and settings that are switched at will.
NOT_STATE = frozenset({"_sklearn_version", "_stop_words_id", "n_jobs", "verbose", "_metadata_request", "_ufunc"})
_MUTATORS = frozenset({"append", "extend", "add", "update", "setdefault", "insert", "pop", "clear", "put", "write"})
_PREDICTING = ("__call__", "predict", "predict_proba", "decision_function", "transform", "forward")
_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_ATTR")


def package_of(code: Any) -> str:
    """The top-level package that defines a class, a function or a module."""
    if isinstance(code, FunctionType):  # functools.wraps copies `__module__`, but not the globals
        name = code.__globals__.get("__name__")
    else:
        name = code.__name__ if isinstance(code, ModuleType) else getattr(code, "__module__", None)
    return str(name).partition(".")[0]


def is_library(code: Any) -> bool:
    """Whether a class, a function or a module belongs to Python or to a well-known library."""
    return package_of(code) in _LIBRARIES


def is_local(code: Any) -> bool:
    """Whether a class, a function or a module is the user's own: in a notebook, or in a file that is not installed."""
    module = code if isinstance(code, ModuleType) else sys.modules.get(code.__module__)
    file = (code.__globals__ if isinstance(code, FunctionType) else getattr(module, "__dict__", {})).get("__file__")
    if not file:
        return package_of(code) == "__main__"
    return not is_library(code) and not str(file).startswith((*site.getsitepackages(), site.getusersitepackages()))


def is_instance(value: Any, *names: str) -> bool:
    """`isinstance` for classes of optional libraries, by their full names. It imports nothing."""
    classes = [getattr(sys.modules.get(module), name, None) for module, _, name in (n.rpartition(".") for n in names)]
    return isinstance(value, tuple(filter(None, classes)))


def instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Those of a function, and of the lambdas and comprehensions inside it."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from instructions(constant)


def run_imports(function: FunctionType) -> None:
    """Import what the import statements inside a function name, as calling it would."""
    steps = [step for step in instructions(function.__code__) if step.opname != "EXTENDED_ARG"]
    for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            with contextlib.suppress(Exception):  # the function may do without it
                __import__(step.argval, function.__globals__, None, members.argval, level.argval)


def variables(
    function: FunctionType, *, scratch: bool, with_globals: bool = True, with_imports: bool = True
) -> dict[str, Any]:
    """The values that a function reads from outside, by name. `scratch` includes those that it also writes to."""
    code, found = function.__code__, {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            found[name] = cell.cell_contents
        except ValueError:  # not assigned yet
            continue
    defaults = function.__defaults__ or ()
    found |= dict(zip(reversed(code.co_varnames[: code.co_argcount]), reversed(defaults), strict=False))
    found |= {**(function.__kwdefaults__ or {}), **vars(function)}
    used = list(instructions(code)) if with_globals and not is_library(function) else []
    names = [step.argval for step in used if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
    found |= {name: function.__globals__[name] for name in names if name in function.__globals__}
    found |= {
        step.argval: sys.modules.get(step.argval) for step in used if with_imports and step.opname == "IMPORT_NAME"
    }
    members = {step.argval for step in used if step.opname in ("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM")}
    modules = [(name, held) for name, held in found.items() if isinstance(held, ModuleType) and not is_library(held)]
    for name, module in modules:  # grows, for `package.module.model`
        for member in sorted(members & vars(module).keys()):
            held = found[f"{name}.{member}"] = vars(module)[member]
            if isinstance(held, ModuleType) and not is_library(held) and name.count(".") < 3:
                modules.append((f"{name}.{member}", held))
    written = frozenset() if scratch else _written(code)
    return {name: held for name, held in found.items() if name.rpartition(".")[2] not in written}


def attributes(value: Any, *, scratch: bool) -> dict[str, Any]:
    """An object's own attributes. `scratch` includes those that predicting writes to, such as counters and caches."""
    found = dict(getattr(value, "__dict__", None) or {})
    for base in type(value).__mro__:
        for name, slot in vars(base).items() if "__slots__" in vars(base) else ():
            if inspect.ismemberdescriptor(slot) and hasattr(value, name):
                found[name] = getattr(value, name)
    written = frozenset() if scratch else _written_by_predicting(type(value))
    return {name: held for name, held in found.items() if name not in written}


def class_members(cls: type) -> dict[str, Any]:
    """The methods and class attributes of a class, as far as they are not a library's."""
    members: dict[str, Any] = {}
    for base in reversed(cls.__mro__):
        if not is_library(base):
            members |= {name: _unwrapped(member) for name, member in vars(base).items()}
    kept = ("__init__", "__call__")
    return {name: held for name, held in members.items() if name in kept or not name.startswith(("__", "_abc_"))}


def referred_to(value: Any, *, scratch: bool) -> list[Any]:
    """Everything that is one step away from `value`."""
    if isinstance(value, Mapping) and is_library(type(value)):
        return list(value.values())
    if isinstance(value, list | tuple | set | frozenset | deque):
        return list(value)
    if isinstance(value, np.ndarray):
        return list(value.ravel()) if value.dtype.kind == "O" else []
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if inspect.ismethod(value):
        return [value.__self__, value.__func__]
    if inspect.isbuiltin(value):
        return [value.__self__]
    if isinstance(value, FunctionType):
        return list(variables(value, scratch=scratch).values())
    if isinstance(value, type):
        return list(class_members(value).values())
    # A logger leads to every other logger, and a module is followed only by the names that a function uses.
    if isinstance(value, ModuleType) or package_of(type(value)) in ("logging", "threading", "_pytest"):
        return []
    own = list(value.values()) if isinstance(value, dict) else []
    return [*own, *attributes(value, scratch=scratch).values(), type(value)]


def _unwrapped(member: Any) -> Any:
    if isinstance(member, staticmethod | classmethod):
        return member.__func__
    if isinstance(member, functools.cached_property):
        return member.func
    return member.fget if isinstance(member, property) else member


@functools.lru_cache(maxsize=1024)
def _written(code: CodeType) -> frozenset[str]:
    """The outer variables and attributes that code assigns to or adds to."""
    steps, names = list(instructions(code)), set()
    for at, step in enumerate(steps):
        if step.opname in ("STORE_GLOBAL", "STORE_ATTR", "STORE_DEREF"):
            names.add(step.argval)
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD") and step.argval in _MUTATORS and at:
            names.add(steps[at - 1].argval)
        elif step.opname == "STORE_SUBSCR":
            # The container is the last name loaded from where the subscript starts in the source.
            starts = [earlier for earlier in steps[:at] if _start(earlier) == _start(step)]
            names.update([earlier.argval for earlier in starts if earlier.opname in _LOADS][-1:])
    return frozenset(name for name in names if isinstance(name, str))


def _start(step: dis.Instruction) -> Any:
    return step.positions and (step.positions.lineno, step.positions.col_offset)


def _written_by_predicting(cls: type) -> frozenset[str]:
    if is_library(cls):
        return frozenset()
    members = class_members(cls)
    written: set[str] = set()
    reached = [name for name in _PREDICTING if name in members]
    for name in reached:  # grows, as methods call others
        if isinstance(method := members[name], FunctionType | functools.partial):
            code = getattr(inspect.unwrap(method), "__code__", None)
            written |= _written(code) if code else set()
            reached += [called for called in getattr(code, "co_names", ()) if called in members.keys() - set(reached)]
    cached = {name for name in members if isinstance(inspect.getattr_static(cls, name), functools.cached_property)}
    return frozenset(written | cached)
