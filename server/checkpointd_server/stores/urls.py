"""A database's URL: our options in it, and the passwords that must stay out of errors."""

import re
from urllib.parse import quote, unquote, unquote_plus

from checkpointd_server.errors import StartupError

_SHAPE = re.compile(
    r"(?P<scheme>[^:]+)://((?P<user>(?![^@]*\?\w+=)[^@/]*)@)?(?P<hosts>[^@/?#]*)(?P<path>/[^@?#]*)?(\?(?P<query>.*))?"
)
_HOST = re.compile(r"(\[[^\]]+\]|[^:\[\]]*)(:\d{0,5})?")
_SECRET = re.compile("password|secret|token|scram_.*_key|authmech.*prop", re.IGNORECASE)
_SHOWN = {"host", "hostaddr", "port", "dbname", "service", "schema", "db", "prefix", "sentinel", "replicaSet"}


class StoreUrl:
    """Its parts stay percent-encoded. A password may hold any character but @ and /, as libpq allows."""

    def __init__(self, url: str) -> None:
        # A driver would take part of an unescaped password for a host or a path, and quote it in its error.
        match = _SHAPE.fullmatch(url)
        query = (match and match["query"]) or ""
        self._options = [option.partition("=")[::2] for option in query.split("&") if option]
        if (
            not match
            or not all(map(_HOST.fullmatch, match["hosts"].split(",")))
            or not all(re.fullmatch(r"[\w.%-]+", name) for name, _ in self._options)
        ):
            raise StartupError(
                "--store must read scheme://user:password@host:port/database?option=value:"
                " percent-encode any of @ / ? & % in the user, the password or an option"
            )
        self.scheme: str = match["scheme"]
        self.hosts: list[str] = match["hosts"].split(",")
        self._user: str = match["user"] or ""
        self._path: str = match["path"] or ""
        shown = "&".join(f"{name}={value}" for name, value in self._options if name in _SHOWN)
        self.place = f"{self.scheme}://{match['hosts']}{self._path}{shown and '?'}{shown}"
        """The URL without its login, and with only the options that say where the store is."""
        secrets = [self._user.partition(":")[2], *(value for name, value in self._options if _SECRET.search(name))]
        spellings = {spell(one) for one in secrets if one for spell in (str, unquote, unquote_plus, _escape)}
        self._secrets = sorted(spellings, key=len, reverse=True)

    def take(self, option: str) -> str | None:
        """Removes an option that is ours and not the driver's."""
        value = dict(self._options).get(option)
        self._options = [pair for pair in self._options if pair[0] != option]
        return None if value is None else unquote(value)

    def take_name(self, option: str) -> str:
        """The prefix or schema that sets this store apart from others in its database."""
        name = self.take(option)
        if name is not None and not re.fullmatch(r"[A-Za-z0-9_-]{1,48}", name):
            raise StartupError(f"the {option} in --store must be 1 to 48 letters, digits, _ or -")
        return name or "checkpointd"

    def for_driver(self, host: str | None = None) -> str:
        """The URL with every character escaped that could mislead a stricter parser, such as brackets."""
        user, colon, password = self._user.partition(":")
        login = f"{_escape(user)}{colon}{_escape(password)}@" if self._user else ""
        query = "&".join(f"{name}={value}" for name, value in self._options).replace("#", "%23").replace("@", "%40")
        return f"{self.scheme}://{login}{host or ','.join(self.hosts)}{self._path or '/'}{query and '?'}{query}"

    def describe(self, error: BaseException) -> str:
        """A driver's error as one short line without passwords."""
        text = str(error) or ("no answer in time" if isinstance(error, TimeoutError) else type(error).__name__)
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return " ".join(text.split())[:300]


def _escape(text: str) -> str:
    """What is escaped already stays so, and a plus keeps the meaning that the driver gives it."""
    return quote(text, safe="%+", errors="surrogateescape")
