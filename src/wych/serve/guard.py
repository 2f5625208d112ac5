"""Who may ask: the holder of the token or, without one, programs on this machine. Never another site."""

import base64
import hmac
import ipaddress
import os
from contextlib import suppress
from pathlib import Path

from starlette.types import ASGIApp, Receive, Scope, Send

from wych.errors import UsageError
from wych.serve.batcher import Refusal
from wych.serve.replies import refuse

_SHORTEST_TOKEN = 16
_OPEN = ("/health",)


def is_loopback(host: str) -> bool:
    """Judge by the spelling alone, since anyone can point a name at 127.0.0.1."""
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def read_token(file: Path | None, host: str) -> bytes | None:
    text = file.read_text("utf-8-sig", "replace") if file else os.environ.get("WYCH_TOKEN")
    if text is None and not is_loopback(host):
        raise UsageError(
            f"other machines may reach {host!r}, so it needs a bearer token. "
            "Put one in a file and add --token-file FILE, or set WYCH_TOKEN."
        )
    if text is None:
        return None
    token = text.strip()
    if len(token) < _SHORTEST_TOKEN or not (token.isascii() and token.isprintable()):
        raise UsageError(
            f"the token must be one line of {_SHORTEST_TOKEN} or more ASCII characters. "
            "`openssl rand -hex 32` makes one."
        )
    return token.encode()


class Guard:
    """ASGI middleware."""

    def __init__(self, app: ASGIApp, token: bytes | None) -> None:
        self.app, self.token = app, token
        self._good_host = b"localhost"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and (refusal := self._judge(dict(scope["headers"]), scope["path"])):
            await refuse(refusal)(scope, receive, send)
        else:
            await self.app(scope, receive, send)

    def _judge(self, headers: dict[bytes, bytes], path: str) -> Refusal | None:
        host = headers.get(b"host", b"")
        if b"origin" in headers and headers[b"origin"].partition(b"://")[2] != host:
            return Refusal(403, "pages from other origins may not use this service", "Call it from a server.")
        if self.token:
            if path not in _OPEN and not hmac.compare_digest(_offered(headers), self.token):
                return Refusal(401, "the token is missing or wrong", "Send Authorization: Bearer TOKEN.")
        elif host != self._good_host:
            name = host[1:].partition(b"]")[0] if host.startswith(b"[") else host.partition(b":")[0]
            if not is_loopback(name.decode("latin-1")):
                return Refusal(
                    403, "without a token, the Host must be local", "Use localhost, or set a token."
                )
            self._good_host = host
        return None


def _offered(headers: dict[bytes, bytes]) -> bytes:
    """A browser can only send the token as the password of Basic authentication."""
    scheme, _, secret = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() == b"basic":
        with suppress(ValueError):
            return base64.b64decode(secret).partition(b":")[2]
    return secret.strip() if scheme.lower() == b"bearer" else b""
