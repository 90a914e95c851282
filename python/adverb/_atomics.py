"""Atomics on arrays, whose element type is that of the operand's buffer."""

import sys
from typing import Any, Literal, get_args

from . import _core

# Both in the order of the header's enums.
AtomicOp = Literal[
    "read",
    "write",
    "compare_swap",
    "sum",
    "product",
    "min",
    "max",
    "logical_and",
    "logical_or",
    "logical_xor",
    "and",
    "or",
    "xor",
]
_TYPECODES = "bBhHiIqQfd"

_OPS: tuple[str, ...] = get_args(AtomicOp)
_NATIVE_ORDER = "@=" + ("<" if sys.byteorder == "little" else ">!")


def _typecode(view: memoryview) -> str:
    code = view.format.lstrip(_NATIVE_ORDER)
    if code in ("l", "L"):
        code = {"l": "iq", "L": "IQ"}[code][view.itemsize == 8]
    if len(code) != 1 or code not in _TYPECODES:
        raise TypeError(f"there are no atomics on elements of format {view.format!r}")
    return code


def prepare(
    core: _core.Endpoint, peer: int, key: bytes, offset: int, op: str, operand: Any, expect: Any
) -> "tuple[str, _core.Operation[bytes]]":
    """Also returns the typecode of the old elements."""
    name = op.strip().lower()
    if name not in _OPS:
        raise ValueError(f"unknown atomic {op!r}; choose from {', '.join(_OPS)}")
    if (name == "compare_swap") != (expect is not None):
        raise ValueError("compare_swap needs `expect`, and no other atomic takes it")
    values = memoryview(operand)
    expected = values if expect is None else memoryview(expect)
    code = _typecode(values)
    if (_typecode(expected), expected.nbytes) != (code, values.nbytes):
        raise ValueError("`expect` and the operand differ in type or length")
    count, arrays = values.nbytes // values.itemsize, values.tobytes() + expected.tobytes()
    kind = _TYPECODES.index(code)
    return code, _core.atomic(core, peer, key, offset, _OPS.index(name), kind, count, arrays)
