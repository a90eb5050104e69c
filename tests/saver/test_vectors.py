"""The vectors that hold the languages' encodings together."""

import datetime
import decimal
import json
import uuid
from pathlib import Path

import pytest
from langchain_core.messages import BaseMessage
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from checkpointd import DataLossError
from checkpointd._encoding.forms import Opaque, Typed
from checkpointd._session.blob import Blob
from checkpointd.langgraph._values import ValueMemo, Values

VECTORS = json.loads((Path(__file__).parents[1] / "vectors/values.json").read_text())
ROLES = {"system": "system", "human": "user", "ai": "assistant", "tool": "tool"}


def fresh():
    return Values(JsonPlusSerializer(), ValueMemo())


def notation(value):
    match value:
        case Typed():
            return {"$record": {"language": value.language, "type": value.type, "value": notation(dict(value))}}
        case Opaque(language=""):
            return {"$extension": {"code": int(value.format), "bytes": value.data.hex()}}
        case Opaque():
            return {"$opaque": {"language": value.language, "format": value.format, "bytes": value.data.hex()}}
        case BaseMessage():
            fields = {name: getattr(value, name, None) for name in ("id", "name", "tool_call_id")}
            calls = getattr(value, "tool_calls", ())
            fields["tool_calls"] = [{name: one[name] for name in ("id", "name", "args")} for one in calls]
            fields |= value.additional_kwargs.get("checkpointd", {})
            fields = {name: field for name, field in fields.items() if field}
            return {"$message": {"role": ROLES[value.type], "content": value.content, **fields}}
        case dict():
            return {key: notation(item) for key, item in value.items()}
        case list():
            return [notation(item) for item in value]
        case set():
            return {"$set": sorted(value)}
        case bytes():
            return {"$bytes": value.hex()}
        case datetime.date():
            return {f"${type(value).__name__}": value.isoformat()}
        case uuid.UUID() | decimal.Decimal():
            return {f"${type(value).__name__.lower()}": str(value)}
        case int() if abs(value) > 2**53:
            return {"$int": str(value)}
    return value


@pytest.mark.parametrize("vector", VECTORS["values"], ids=lambda vector: vector["name"])
def test_a_vector_is_read_as_its_value_and_written_back(vector):
    value = fresh().decode(Blob([bytes.fromhex(vector["hex"])]))
    again = fresh().decode(fresh().encode("key", value))

    for one in (value, again):
        assert json.dumps(notation(one), sort_keys=True) == json.dumps(vector["value"], sort_keys=True)


@pytest.mark.parametrize("vector", VECTORS["malformed"], ids=lambda vector: vector["name"])
def test_malformed_bytes_are_an_error(vector):
    with pytest.raises(DataLossError):
        fresh().decode(Blob([bytes.fromhex(vector["hex"])]))
