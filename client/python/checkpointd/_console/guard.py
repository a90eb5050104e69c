"""Keeps the pages of other origins out, and tells the browser to load nothing from elsewhere."""

from collections.abc import Iterable
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; font-src 'self'; connect-src 'self';"
        " base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}


class Guard:
    def __init__(self, app: ASGIApp, hosts: Iterable[str]) -> None:
        self._app = app
        self._hosts = {_name_in(host.strip()) for host in hosts} - {""}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                # The name of an asset has its hash.
                is_fixed = scope["path"].startswith("/assets/") and message["status"] == 200
                caching = {"cache-control": "max-age=31536000, immutable" if is_fixed else "no-store"}
                MutableHeaders(scope=message).update(_HEADERS | caching)
            await send(message)

        refusal = self._refusal(scope["method"], Headers(scope=scope))
        await (PlainTextResponse(refusal, 403) if refusal else self._app)(scope, receive, send_with_headers)

    def _refusal(self, method: str, headers: Headers) -> str | None:
        host = headers.get("host", "")
        name = _name_in(host)
        # Whoever owns a DNS name can point it at this machine, and their page would then be of the same origin.
        if not (name in self._hosts or name == "localhost" or _is_address(name)):
            return f"The console does not answer to the name {name!r}. If it is yours, give it to --allow-host."
        origin = headers.get("origin")
        # Behind a proxy the two differ, and the browser's own word decides.
        if origin and origin.partition("://")[2] != host and headers.get("sec-fetch-site") != "same-origin":
            return "The console does not answer a page of another origin."
        if method == "POST" and headers.get("content-type") != "application/json":  # which no form can send
            return "The console answers only its own page."
        return None


def _name_in(host: str) -> str:
    try:
        return (urlsplit(host if "://" in host else f"//{host}").hostname or "").removesuffix(".")
    except ValueError:
        return ""


def _is_address(name: str) -> bool:
    try:
        ip_address(name)
    except ValueError:
        return False
    return True
