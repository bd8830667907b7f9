"""The owner's routes. `AuthMiddleware` restricts their prefix to the owner's key."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import date

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse, StreamingResponse

from poseclock_devices.station.layout import Layout
from poseclock_devices.station.links import build_links
from poseclock_devices.station.types import ApiError, Role
from poseclock_devices.station.web.api import AthleteId, Code, CurrentStation

router = APIRouter(prefix="/api/owner")
_CHUNK_BYTES = 2**18
_PURGE_TIMEOUT_S = 5.0


@router.get("/layout", name="layout")
async def get_layout(station: CurrentStation) -> Layout:
    return station.layout.model_copy(
        update={"zones": [area for area in station.layout.zones if area.camera in station.cameras]}
    )


@router.put("/layout", name="set_layout", status_code=204)
async def set_layout(station: CurrentStation, layout: Layout) -> None:
    """Set the zones and the minimum hold. A hold in progress ends if its zone changes."""
    await station.set_layout(layout)


@router.get("/picture", name="picture", response_class=Response)
async def get_camera_image(station: CurrentStation, camera: str) -> Response:
    """Return the newest frame as JPEG. It is never stored."""
    if camera not in station.cameras:
        raise ApiError(404, "There is no such camera.")
    if (jpeg := await station.cameras[camera].fetch_image()) is None:
        raise ApiError(503, "The camera is sending no frames.")
    return Response(jpeg, media_type="image/jpeg")


@router.get("/links", name="links")
async def get_links(station: CurrentStation) -> dict[str, str]:
    return build_links(station.config, station.keys)


@router.post("/keys/{role}", name="change_key")
async def rotate_key(station: CurrentStation, role: Role) -> dict[str, str]:
    """Replace the key of `role`, and revoke the old one. Athletes stay signed in, but must scan the new QR code."""
    station.keys[role] = await asyncio.to_thread(station.database.rotate_key, role)
    await station.refresh()
    return {"key": station.keys[role]}


@router.post("/athletes/{athlete_id}/code", name="code_for_a_phone")
def create_pairing_code(station: CurrentStation, athlete_id: AthleteId) -> Code:
    return Code(code=station.athletes.create_code(athlete_id))


@router.delete(
    "/athletes/{athlete_id}", name="remove_athlete", status_code=204, responses={202: {"description": "Not yet erased"}}
)
async def remove_athlete(station: CurrentStation, athlete_id: AthleteId) -> Response:
    """Remove the athlete with their holds and phones. The status is 202 if erasure from the disk finishes later."""
    await asyncio.to_thread(station.athletes.remove, athlete_id)
    station.claims.release(lambda zone, claim: claim.athlete.id == athlete_id)
    await station.refresh()
    with suppress(TimeoutError):  # a large database's snapshot takes longer, and continues in its thread
        async with asyncio.timeout(_PURGE_TIMEOUT_S + 1):
            if await asyncio.to_thread(station.maintenance.wait_for_purge, _PURGE_TIMEOUT_S):
                return Response(status_code=204)
    detail = "The athlete is removed. Erasing their data will finish once no other program reads the database."
    return JSONResponse({"detail": detail}, 202)


@router.delete("/recovery-report", name="acknowledge_recovery", status_code=204)
def clear_recovery_report(station: CurrentStation) -> None:
    """Remove the report of a database recovery from the health problems. The damaged file is kept."""
    station.maintenance.clear_recovery_report()


@router.delete("/claims", name="free_zone", status_code=204)
async def release_zone(station: CurrentStation, zone: str) -> None:
    station.claims.release(lambda name, claim: name == zone)
    station.publish_live_state()


@router.get("/backup", name="backup", response_class=StreamingResponse)
def download_backup(station: CurrentStation) -> StreamingResponse:
    """Return the database without the keys. The status is 507 if the copy fails the integrity check."""
    file = station.database.open_backup()

    def iter_chunks() -> Iterator[bytes]:
        with file:
            yield from iter(lambda: file.read(_CHUNK_BYTES), b"")

    headers = {
        "content-length": str(os.fstat(file.fileno()).st_size),
        "content-disposition": f'attachment; filename="station-{date.today()}.db"',
    }
    return StreamingResponse(iter_chunks(), 200, headers, "application/vnd.sqlite3")
