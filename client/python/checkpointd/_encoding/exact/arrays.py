"""NumPy's scalars, and those of its arrays that LangGraph's serializer changes or refuses."""

import importlib
import math
import sys
from typing import Any

from checkpointd._encoding import classes
from checkpointd._encoding.exact import attributes, notes
from checkpointd._encoding.exact.notes import LEAVES, Describing, Restoring

_SCALAR, _ARRAY, _MASKED = range(3)


def handles(cls: type) -> bool:
    return bool(numpy := sys.modules.get("numpy")) and issubclass(cls, (numpy.ndarray, numpy.generic))  # type: ignore[union-attr]


def describe(value: Any, shown: Any, to: Describing) -> Any:
    numpy, cls, dtype = sys.modules["numpy"], type(value), value.dtype
    if cls is numpy.ndarray and dtype.kind in "biufcSU" and shown is not None:
        return shown
    details: list[Any] = []
    if isinstance(value, numpy.generic):
        kind = _SCALAR
        shown = value.item() if dtype.kind in "biufSU" and type(value.item()) in LEAVES else str(value)
    elif cls is numpy.ndarray:
        kind = _ARRAY
    elif classes.name_of(cls) in ("numpy.ma:MaskedArray", "numpy.ma.core:MaskedArray"):
        kind, details = _MASKED, [value.mask, value.fill_value, value.hardmask]
    else:
        kind, details = _ARRAY, [classes.reference(cls), attributes.of_state(getattr(value, "__dict__", None))]
    plain = numpy.asarray(value)
    order = "F" if plain.flags.fnc else "C"
    data = plain.ravel(order).tolist() if dtype.hasobject else plain.tobytes(order)
    layout = "T" if dtype.kind == "T" else numpy.lib.format.dtype_to_descr(plain.dtype)
    note = [notes.ARRAY, kind, layout, list(plain.shape), order, data, *details]
    return to.noted(note, repr(value) if shown is None else shown)


def restore(source: Restoring, kind: int, layout: Any, shape: list[int], order: str, data: Any, *details: Any) -> Any:
    numpy = importlib.import_module("numpy")
    dtype = numpy.lib.format.descr_to_dtype(layout)
    if type(data) is list:
        flat = numpy.fromiter(data, dtype) if dtype.kind == "O" else numpy.array(data, dtype)
    else:  # NumPy refuses to read objects from a buffer, so stored bytes never become pointers.
        flat = numpy.frombuffer(data, dtype, math.prod(shape))
    built = flat.reshape(shape, order=order).copy(order)
    if kind == _SCALAR:
        return built[()]
    if kind == _MASKED:
        return numpy.ma.MaskedArray(built, mask=details[0], fill_value=details[1], hard_mask=details[2])
    if details:
        if not issubclass(cls := classes.resolve(details[0], source.allowed), numpy.ndarray):
            raise LookupError(details[0])
        attributes.assign(built := built.view(cls), details[1])
    return built


def writable(value: Any) -> Any:
    """LangGraph's serializer gives an array that is a read-only view of the stored bytes."""
    is_view = handles(type(value)) and type(value).__name__ == "ndarray" and not value.flags.writeable
    return value.copy("K") if is_view else value
