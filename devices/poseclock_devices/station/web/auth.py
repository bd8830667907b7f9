"""Authorization and request limits. Every request passes this middleware, so no route can omit the checks.

There are no cookies: a browser would send them to any other server on the same host, and with cross-site requests.
"""

import secrets
import time
from collections import OrderedDict
from collections.abc import Mapping

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from poseclock_devices.station.broadcaster import MAX_VIEWERS, EventBroadcaster
from poseclock_devices.station.links import is_loopback
from poseclock_devices.station.types import ApiError, Role

PAGES = ("/", "/phone", "/owner")
MAX_BODY_BYTES = 16_384
_EVENTS_PATH = "/api/events"
_OWNER_PATH_PREFIXES = ("/owner", "/api/owner")
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip", "via")
_RATE_LIMITS = {"read": (20.0, 200.0), "write": (2.0, 40.0)}  # requests a second, and burst size, for each address
_MAX_BUCKET_COUNT = 4096
_SECURITY_HEADERS = {
    "cache-control": "no-store",
    "content-security-policy": "default-src 'none'; frame-ancestors 'none'",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}


def get_role(request: Request, keys: Mapping[Role, str]) -> Role | None:
    bearer = request.headers.get("authorization", "").partition(" ")[2]
    key = (bearer or request.query_params.get("key", "")).encode(errors="replace")
    for role in ("owner", "gym"):
        if secrets.compare_digest(key, keys[role].encode()):
            return role
    return "gym" if _is_local(request) else None


def _is_local(request: Request) -> bool:
    """Return whether the client and the Host header are both loopback. The second check prevents DNS rebinding."""
    host = request.headers.get("host", "")
    name = host[: host.index("]") + 1] if "]" in host else host.partition(":")[0]
    is_direct = not any(header in request.headers for header in _PROXY_HEADERS)
    return bool(request.client and is_loopback(request.client.host)) and is_loopback(name) and is_direct


class AuthMiddleware:
    def __init__(self, app: ASGIApp, keys: Mapping[Role, str], broadcaster: EventBroadcaster) -> None:
        self._app, self._keys, self._broadcaster = app, keys, broadcaster
        self._token_buckets: OrderedDict[tuple[str, str], tuple[float, float]] = OrderedDict()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _SECURITY_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        handler, is_viewer = self._app, False
        try:
            scope.setdefault("state", {})["role"] = self._authorize(Request(scope))
            if scope["path"] == _EVENTS_PATH:
                # No `await` is between the check and the increment, so concurrent requests cannot exceed the limit.
                if self._broadcaster.viewer_count >= MAX_VIEWERS:
                    raise ApiError(503, f"The station has {MAX_VIEWERS} viewers already.")
                self._broadcaster.viewer_count += 1
                is_viewer = True
        except ApiError as error:
            text, status = str(error), error.status
            handler = (
                PlainTextResponse(text, status) if scope["path"] in PAGES else JSONResponse({"detail": text}, status)
            )
        try:
            await handler(scope, receive, send_with_headers)
        finally:
            if is_viewer:
                self._broadcaster.viewer_count -= 1

    def _authorize(self, request: Request) -> Role:
        headers, path, is_read = request.headers, request.scope["path"], request.method in ("GET", "HEAD")
        if not _is_local(request):
            self._consume_rate_token(request.client.host if request.client else "", "read" if is_read else "write")
        origin = headers.get("origin")
        is_cross_origin = origin is not None and origin.partition("://")[2] != headers.get("host")
        opens_page = is_read and path in PAGES and headers.get("sec-fetch-dest") == "document"
        if is_cross_origin or (headers.get("sec-fetch-site", "none") not in ("none", "same-origin") and not opens_page):
            raise ApiError(403, "Other sites may not use the station.")
        role = get_role(request, self._keys)
        if role != "owner" and path.startswith(_OWNER_PATH_PREFIXES):
            advice = "Add --links to the station's `poseclock serve` command to print it."
            raise ApiError(403 if role else 401, f"This needs the owner's link. {advice}")
        if role is None:
            raise ApiError(401, "This link has no key, or an old one. Scan the code on the gym's screen.")
        if "transfer-encoding" in headers:
            raise ApiError(411, "A request body requires a Content-Length header.")
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            raise ApiError(413, f"A request body must be at most {MAX_BODY_BYTES} bytes.")
        return role

    def _consume_rate_token(self, address: str, kind: str) -> None:
        (rate, burst), now_s = _RATE_LIMITS[kind], time.monotonic()
        token_count, updated_s = self._token_buckets.pop((address, kind), (burst, now_s))
        token_count = min(burst, token_count + rate * (now_s - updated_s))
        self._token_buckets[address, kind] = token_count - (token_count >= 1), now_s
        if len(self._token_buckets) > _MAX_BUCKET_COUNT:
            self._token_buckets.popitem(last=False)
        if token_count < 1:
            raise ApiError(429, "Too many requests. Wait a moment.")
