"""A database's URL: our options in it, and the passwords that must stay out of errors."""

import re
from urllib.parse import unquote, unquote_plus

from checkpointd_server.errors import StartupError

_SHAPE = re.compile(
    r"(?P<scheme>[^:]+)://(?P<user>[^@/?#]*@)?(?P<hosts>[^@/?#]*)(?P<path>/[^@?#]*)?(\?(?P<query>[^@#]*))?"
)
_HOST = re.compile(r"(\[[^\]]+\]|[^:\[\]]*)(:\d{1,5})?")


class StoreUrl:
    def __init__(self, url: str) -> None:
        # A driver would take part of an unescaped password for a host or a path, and quote it in its error.
        match = _SHAPE.fullmatch(url)
        if not match or not all(map(_HOST.fullmatch, match["hosts"].split(","))):
            raise StartupError(
                "--store must read scheme://user:password@host:port/database?option=value:"
                " percent-encode any of @ / ? # % in the user, the password or an option"
            )
        self.scheme: str = match["scheme"]
        self.hosts: list[str] = match["hosts"].split(",")
        self._user: str = match["user"] or ""
        self._path: str = match["path"] or ""
        self._options = [option.partition("=")[::2] for option in (match["query"] or "").split("&") if option]
        secrets = [self._user[:-1].partition(":")[2]]
        secrets += [value for name, value in self._options if re.search("password|secret|authmech.*prop", name, re.I)]
        spellings = {spell(secret) for secret in secrets if secret for spell in (str, unquote, unquote_plus)}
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
        query = "&".join(map("=".join, self._options))
        return f"{self.scheme}://{self._user}{host or ','.join(self.hosts)}{self._path or '/'}{query and '?'}{query}"

    def describe(self, error: BaseException) -> str:
        """A driver's error as one short line without passwords."""
        text = str(error) or ("no answer in time" if isinstance(error, TimeoutError) else type(error).__name__)
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return " ".join(text.split())[:300]
