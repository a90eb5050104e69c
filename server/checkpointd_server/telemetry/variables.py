"""The standard OTEL_* variables. As their specification asks, a value that is not known gets a warning."""

import logging
import os
import re
from urllib.parse import unquote, unquote_plus

log = logging.getLogger("checkpointd")

_HEADER_ADVICE = "an OTEL_EXPORTER_OTLP_HEADERS entry is ignored: write NAME=VALUE, percent-encoded"
_SHORTEST_SECRET = 4


def tidy() -> None:
    """An empty variable counts as unset, but the SDK fails on some of them."""
    for name, value in list(os.environ.items()):
        if name.startswith("OTEL_") and not value.strip():
            del os.environ[name]
    for name in ("OTEL_CONFIG_FILE", "OTEL_EXPERIMENTAL_CONFIG_FILE"):
        if name in os.environ:
            log.warning("%s is ignored: use the other OTEL_* variables", name)


def is_disabled() -> bool:
    return os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true"


def setting(signal: str, name: str) -> str:
    """An option of the OTLP exporter. The signal's own variable wins over the common one."""
    own, common = (os.environ.get(f"OTEL_EXPORTER_OTLP_{prefix}{name}", "") for prefix in (f"{signal}_", ""))
    return own.strip() or common.strip()


def protocol(signal: str) -> str | None:
    """None if the signal is not to be sent. Unlike the SDK, this does not assume a collector on localhost."""
    exporters = _exporters(signal)
    if unknown := exporters - {"otlp", "none", "prometheus" if signal == "METRICS" else "none"}:
        log.warning("OTEL_%s_EXPORTER names %s, which checkpointd lacks: use otlp", signal, ", ".join(sorted(unknown)))
    if not ("otlp" in exporters if exporters else setting(signal, "ENDPOINT")):
        return None
    if (chosen := setting(signal, "PROTOCOL").lower()) not in ("", "grpc", "http/protobuf"):
        log.warning("OTEL_EXPORTER_OTLP_PROTOCOL is neither grpc nor http/protobuf, so http/protobuf is used")
    return "grpc" if chosen == "grpc" else "http/protobuf"


def prometheus_address() -> str | None:
    if "prometheus" not in _exporters("METRICS"):
        return None
    host, port = (os.environ.get(f"OTEL_EXPORTER_PROMETHEUS_{name}", "").strip() for name in ("HOST", "PORT"))
    return f"{host or 'localhost'}:{port or 9464}"


def http_endpoint(signal: str) -> str | None:
    """None leaves it to the SDK, which would put the signal's path after the common endpoint's query."""
    base, mark, query = os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT", "").strip().partition("?")
    if not mark or f"OTEL_EXPORTER_OTLP_{signal}_ENDPOINT" in os.environ:
        return None
    return f"{base.rstrip('/')}/v1/{signal.lower()}?{query}"


def _exporters(signal: str) -> set[str]:
    return set(os.environ.get(f"OTEL_{signal}_EXPORTER", "").lower().replace(",", " ").split())


class Secrets(logging.Filter):
    """Keeps the collector's keys out of what the SDK and its HTTP and gRPC libraries log."""

    def __init__(self) -> None:
        super().__init__()
        parts: list[str] = []
        for name, value in os.environ.items():
            if re.fullmatch("OTEL_EXPORTER_OTLP_.*HEADERS", name):
                parts += [entry.split("=", 1)[-1] for entry in value.split(",")]
            elif re.fullmatch("OTEL_EXPORTER_OTLP_.*ENDPOINT", name):
                address, _, query = value.partition("?")
                parts += [entry.split("=", 1)[-1] for entry in query.split("&")]
                parts += address.split("://", 1)[-1].rpartition("@")[0].split(":")
        # A library may quote a key with its spaces and line breaks escaped, so each word is hidden by itself.
        words = {word for part in parts for spell in (str, unquote, unquote_plus) for word in spell(part).split()}
        self._words = sorted((word for word in words if len(word) >= _SHORTEST_SECRET), key=len, reverse=True)

    def hide(self, text: str) -> str:
        text = re.sub(r"\?[^\s'\"]+", "?***", text)
        for word in self._words:
            text = re.sub(re.escape(word), "***", text, flags=re.IGNORECASE)
        return text

    def filter(self, record: logging.LogRecord) -> bool:
        if not record.name.startswith("checkpointd"):
            # The SDK quotes a header that it cannot parse, and there is no telling which part of that is the key.
            text = _HEADER_ADVICE if record.name == "opentelemetry.util.re" else record.getMessage()
            if record.exc_info:
                text += "\n" + logging.Formatter().formatException(record.exc_info)
            record.msg, record.args, record.exc_info, record.exc_text = self.hide(text), (), None, None
        return True
