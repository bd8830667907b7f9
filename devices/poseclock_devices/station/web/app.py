"""The web application: pages, routes and errors."""

import secrets
import sqlite3

import jinja2
from fastapi import FastAPI, Request, Security
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.security import HTTPBearer
from starlette.types import ASGIApp

from poseclock_devices.station.health import HealthMonitor
from poseclock_devices.station.station import Station
from poseclock_devices.station.storage.errors import get_transient_cause
from poseclock_devices.station.types import VERSION, ApiError
from poseclock_devices.station.web import api, owner_api
from poseclock_devices.station.web.auth import PAGES, AuthMiddleware

_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'nonce-{0}'; style-src 'nonce-{0}'; img-src data: blob:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


def create_app(station: Station, monitor: HealthMonitor) -> ASGIApp:
    # FastAPI's documentation pages are disabled, because they load scripts from the internet.
    app = FastAPI(
        title="poseclock station",
        version=VERSION,
        docs_url=None,
        redoc_url=None,
        dependencies=[
            Security(
                HTTPBearer(description="The gym's key or the owner's. `?key=` is also accepted.", auto_error=False)
            )
        ],
    )
    app.state.station, app.state.monitor = station, monitor
    app.include_router(api.router)
    app.include_router(owner_api.router)
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "page"), autoescape=True)

    async def render_page(request: Request) -> HTMLResponse:
        nonce, name = secrets.token_urlsafe(16), request.scope["path"][1:] or "tv"
        html = templates.get_template("page.html").render(
            page=name, nonce=nonce, title=station.config.name, task=station.bundle.task
        )
        return HTMLResponse(html, headers={"content-security-policy": _CONTENT_SECURITY_POLICY.format(nonce)})

    for path in PAGES:
        app.get(path, include_in_schema=False)(render_page)

    @app.exception_handler(ApiError)
    async def handle_api_error(request: Request, error: ApiError) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, error.status)

    @app.exception_handler(RequestValidationError)
    async def handle_validation_error(request: Request, error: RequestValidationError) -> JSONResponse:
        first_error = error.errors()[0]
        location, message = ".".join(map(str, first_error["loc"][1:])), first_error["msg"].removeprefix("Value error, ")
        detail = (
            f"{message[0].upper()}{message[1:]}."
            if first_error["type"] == "value_error"
            else f"{location or 'body'}: {message}"
        )
        if first_error["loc"][0] == "body" and first_error["type"] in ("json_invalid", "model_attributes_type"):
            detail = "The body must be a JSON object, sent with Content-Type: application/json."
        return JSONResponse({"detail": detail.encode(errors="replace").decode()}, 422)

    @app.exception_handler(sqlite3.DatabaseError)
    @app.exception_handler(OSError)
    async def handle_storage_error(request: Request, error: Exception) -> JSONResponse:
        cause = get_transient_cause(error, station.database.path.parent) or "the disk is full or failing"
        return JSONResponse({"detail": f"The station cannot use its storage: {cause}. Tell the owner."}, 507)

    return AuthMiddleware(app, station.keys, station.broadcaster)
