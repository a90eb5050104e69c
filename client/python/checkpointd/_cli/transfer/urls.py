"""The URL of a stock saver, and the passwords that must stay out of errors."""

import re
from collections.abc import Callable
from functools import partial
from urllib.parse import quote, unquote, unquote_plus

from checkpointd._errors import CheckpointdError, InvalidArgumentError

_KINDS = {
    "sqlite": "sqlite",
    "postgresql": "postgres",
    "postgres": "postgres",
    "mongodb": "mongo",
    "mongodb+srv": "mongo",
}
_SHAPE = re.compile(r"(?P<user>[^@/]*@)?(?P<hosts>[^@/?#]*)(/[^@?]*)?(\?([\w.]+=[^&]*&?)*)?")
_HOST = re.compile(r"(\[[^\]]+\]|[^:\[\]]*)(:\d{0,5})?")
_SPELLINGS: list[Callable[[str], str]] = [str, unquote, unquote_plus, partial(quote, safe="%:+")]
_DETAILS = re.compile(r"\n| \(configured timeouts|, Timeout: |, full error: ")
"""A driver's message goes on from here with hints, or with a dump of its state."""


def is_url(text: str) -> bool:
    """A mistyped URL counts too, since taking it for a file's name would show its password."""
    return bool(re.search(r"://|^\s*(sqlite|postgres|mongodb)[\w+]*:|(^|\s)password=", text, re.IGNORECASE))


def checked(url: str) -> tuple[str, str]:
    """Gives the kind of the database, and the URL for its driver."""
    scheme, slashes, rest = url.strip().partition("://")
    if not (slashes and (kind := _KINDS.get(scheme := scheme.lower()))):
        raise InvalidArgumentError("a stock saver's URL starts with sqlite:///, postgresql:// or mongodb://")
    if kind == "sqlite":
        return kind, f"{scheme}://{rest}"
    # A driver would take a part of an unescaped password for a host or a path, and quote it in its error.
    if not (match := _SHAPE.fullmatch(rest)) or not all(map(_HOST.fullmatch, match["hosts"].split(","))):
        raise InvalidArgumentError(
            f"the URL must read {scheme}://user:password@host:port/database?option=value,"
            " with any @ or / in the user or the password percent-encoded"
        )
    user = match["user"] or ""
    return kind, f"{scheme}://{quote(user, safe='%:@+')}{rest.removeprefix(user)}"


def described(error: Exception, url: str) -> str:
    """Gives the error in one line, and without the URL's passwords, which a driver may quote."""
    if isinstance(error, CheckpointdError):
        return str(error)
    text = str(error)
    secrets = re.findall(r"://[^:/@]*:([^@]+)@", url) + re.findall(r"(?i)(?:password|secret|properties)=([^&]+)", url)
    for secret in sorted({spell(one) for one in secrets for spell in _SPELLINGS}, key=len, reverse=True):
        text = text.replace(secret, "***")
    return f"{type(error).__name__}: {' '.join(_DETAILS.split(text.strip())[0].split())}"
