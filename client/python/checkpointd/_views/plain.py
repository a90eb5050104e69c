"""Values and rows as plain JSON. docs/command-line.md lists the forms that stand for what JSON lacks."""

import base64
import json
import math
from collections.abc import Iterable
from dataclasses import fields, is_dataclass
from datetime import date, timedelta
from typing import Any

from checkpointd._encoding.forms import Opaque
from checkpointd._model import Thread


def jsonable(value: Any) -> Any:
    if isinstance(value, dict):
        return {key if isinstance(key, str) else compact(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, bytes | bytearray):
        return {"$base64": base64.b64encode(value).decode()}
    if isinstance(value, Opaque):
        return {"$opaque": f"{value.language}/{value.format}", "bytes": len(value.data)}
    if isinstance(value, set | frozenset):
        return sorted(map(jsonable, value), key=compact)
    if is_dataclass(value):
        return {field.name: jsonable(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, Iterable):
        return list(map(jsonable, value))
    if isinstance(value, timedelta):
        return value.total_seconds()
    return value.isoformat() if isinstance(value, date) else str(value)


def compact(value: Any) -> str:
    return json.dumps(jsonable(value), ensure_ascii=False)


def thread_json(row: Thread) -> dict[str, Any]:
    plain: dict[str, Any] = jsonable(row)
    origin = row.forked_from and dict(zip(("thread_id", "checkpoint_id"), row.forked_from, strict=True))
    return {"thread_id": plain.pop("id"), **plain, "forked_from": origin}
