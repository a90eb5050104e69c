"""The server's log: one line an event, on stderr. Callers' text goes in fields, which are escaped."""

import json
import logging
from contextlib import nullcontext
from datetime import UTC, datetime
from typing import TextIO

_STANDARD = set(vars(logging.makeLogRecord({}))) | {"message", "asctime"}


def _fields(record: logging.LogRecord) -> dict[str, object]:
    return {name: value for name, value in vars(record).items() if name not in _STANDARD}


def _time(record: logging.LogRecord) -> str:
    return datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        fields = "".join(f" {name}={json.dumps(value, default=str)}" for name, value in _fields(record).items())
        return f"{_time(record)} {record.levelname} {record.message}{fields}"


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        event = {"time": _time(record), "level": record.levelname, "message": record.getMessage(), **_fields(record)}
        if record.exc_info:
            event["exception"] = self.formatException(record.exc_info)
        return json.dumps(event, default=str)


class Output(logging.StreamHandler[TextIO]):
    """Holds the lines of the start-up back, so that a server that cannot start says one sentence and no more."""

    def __init__(self) -> None:
        super().__init__()
        self._held: list[logging.LogRecord] | None = []

    def emit(self, record: logging.LogRecord) -> None:
        if self._held is None:
            super().emit(record)
        else:
            self._held.append(record)

    def begin(self) -> None:
        with self.lock or nullcontext():
            held, self._held = self._held or [], None
            for record in held:
                self.emit(record)


def configure(style: str = "text") -> Output:
    """Nothing is written until `begin` is called on the result."""
    handler = Output()
    handler.setFormatter(_Json() if style == "json" else _Text())
    logging.basicConfig(handlers=[handler])
    logging.getLogger("checkpointd").setLevel(logging.INFO)
    return handler
