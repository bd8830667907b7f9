"""The routes that need the gym's key. Those that change an athlete's data also need that athlete's token.

Each route's `name` sets its OpenAPI operation id, and each body's class name is its schema name. Both are published.
"""

import asyncio
import time
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Path, Query, Request, Response
from fastapi.responses import StreamingResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import Field

from poseclock.formats.labels import to_id
from poseclock.outputs.text import format_csv
from poseclock.tasks import SegmentKind
from poseclock_devices.station.health import Health
from poseclock_devices.station.integrations.prometheus import HealthCollector
from poseclock_devices.station.names import Name
from poseclock_devices.station.station import Station
from poseclock_devices.station.storage.athletes import CODE_LIFETIME_S, Athlete, SignedIn
from poseclock_devices.station.storage.holds import PROGRESS_DAYS, Count, Day, Hold
from poseclock_devices.station.types import ApiError, StrictModel
from poseclock_devices.station.web.auth import get_role

router = APIRouter()
_MAX_SQLITE_INTEGER = 2**63 - 1
_CSV_COLUMNS = (
    *("time", "id", "camera", "zone", "athlete", "label", "start", "end", "duration", "confidence", "track", "variant"),
    *("body_angle_deg", "elbow_bend_deg", "hip_bend_deg", "sway_percent", "corrected", "kind"),
)


async def _get_station(request: Request) -> Station:
    station: Station = request.app.state.station
    return station


CurrentStation = Annotated[Station, Depends(_get_station)]
Token = Annotated[str, Header(alias="X-Athlete-Token")]
AthleteId = Annotated[int, Path(ge=0, le=_MAX_SQLITE_INTEGER)]


def _authenticate_athlete(station: CurrentStation, token: Token = "") -> Athlete:
    if athlete := station.athletes.find_by_token(token):
        return athlete
    raise ApiError(403, "This phone is not signed in. Choose or add your name.")


def _get_editor_id(request: Request, station: CurrentStation, token: Token = "") -> int | None:
    """Return the id of the athlete whose holds may be changed, or None for the owner, who may change any."""
    return None if request.state.role == "owner" and not token else _authenticate_athlete(station, token).id


CurrentAthlete = Annotated[Athlete, Depends(_authenticate_athlete)]
EditorId = Annotated[int | None, Depends(_get_editor_id)]


class HoldQuery(StrictModel):
    limit: int = Field(100, ge=1, le=1000)
    before: int | None = Field(None, ge=0, le=_MAX_SQLITE_INTEGER)
    athlete_id: int | None = Field(None, ge=0, le=_MAX_SQLITE_INTEGER)
    label: str | None = None
    kind: SegmentKind | None = None
    key: str | None = None


class NewAthlete(StrictModel):
    name: Name


class Code(StrictModel):
    code: str = Field(max_length=20)
    valid_s: int = CODE_LIFETIME_S


class Wanted(StrictModel):  # the body of a claim
    zone: Name


class Correction(StrictModel):
    label: str = ""
    variant: str | None = None
    duration: float = Field(1, ge=0.01, le=3600)


@router.get("/api/holds", name="holds")
def list_holds(station: CurrentStation, query: Annotated[HoldQuery, Query()]) -> list[Hold]:
    """Return holds, newest first. For the next page, pass the last hold's `seq` as `before`."""
    return station.holds.list_latest(
        query.limit, query.before, query.athlete_id, query.label and to_id(query.label), query.kind
    )


@router.get("/api/holds.csv", name="holds_as_csv", response_class=StreamingResponse)
def export_holds_csv(
    station: CurrentStation, athlete_id: Annotated[int | None, Query(ge=0, le=_MAX_SQLITE_INTEGER)] = None
) -> StreamingResponse:
    """Return every hold, or one athlete's, as CSV in the station's local time."""

    def iter_lines() -> Iterator[str]:
        yield "\ufeff" + format_csv([_CSV_COLUMNS])  # without the BOM, Excel garbles accents
        for page in station.holds.iter_pages(athlete_id):
            yield format_csv(
                [
                    datetime.fromtimestamp(hold.time).isoformat(" ", "seconds"),
                    *(getattr(hold, name) for name in _CSV_COLUMNS[1:]),
                ]
                for hold in page
            )

    return StreamingResponse(iter_lines(), 200, {"content-disposition": 'attachment; filename="holds.csv"'}, "text/csv")


@router.patch("/api/holds/{hold_id}", name="correct_hold")
async def correct_hold(station: CurrentStation, editor_id: EditorId, hold_id: str, correction: Correction) -> Hold:
    """Change the given fields. `variant` requires `label`."""
    changes = correction.model_dump(exclude_unset=True)
    skill = next((label for label in station.bundle.labels[1:] if label.id == correction.label), None)
    if "label" in changes and skill is None:
        raise ApiError(422, "There is no such skill.")
    if correction.variant is not None and correction.variant not in (skill.variants if skill else ()):
        raise ApiError(422, "That skill has no such variant.")
    hold = await asyncio.to_thread(station.holds.correct, hold_id, editor_id, changes, station.segment_kind)
    await station.refresh()
    return hold


@router.delete("/api/holds/{hold_id}", name="delete_hold", status_code=204)
async def delete_hold(station: CurrentStation, editor_id: EditorId, hold_id: str) -> None:
    await asyncio.to_thread(station.holds.delete, hold_id, editor_id)
    await station.refresh()


@router.get("/api/events", name="events", response_class=StreamingResponse)
async def stream_events(station: CurrentStation, request: Request) -> StreamingResponse:
    """Stream server-sent events: `hold` for each saved hold, `live` for clocks and poses, `board` for the lists."""
    keys = dict(station.keys)
    stream = station.broadcaster.stream_events(
        lambda: station.keys == keys or get_role(request, station.keys) is not None
    )
    return StreamingResponse(stream, media_type="text/event-stream")


@router.get("/api/athletes", name="athletes")
def list_athletes(station: CurrentStation) -> list[Athlete]:
    return station.athletes.list_all()


@router.post("/api/athletes", name="add_athlete", status_code=201)
def add_athlete(station: CurrentStation, new_athlete: NewAthlete) -> SignedIn:
    """Add an athlete, and return the token to send as `X-Athlete-Token`."""
    return station.athletes.add(new_athlete.name)


@router.post("/api/athletes/{athlete_id}/phones", name="pair_phone", status_code=201)
def sign_in_phone(station: CurrentStation, athlete_id: AthleteId, code: Code) -> SignedIn:
    return station.athletes.sign_in_with_code(athlete_id, code.code)


@router.get("/api/athletes/{athlete_id}/records", name="records")
def list_records(station: CurrentStation, athlete_id: AthleteId) -> list[Hold]:
    """Return the longest hold of each skill."""
    return station.holds.list_records(athlete_id)


@router.get("/api/athletes/{athlete_id}/progress", name="progress")
def list_daily_bests(station: CurrentStation, athlete_id: AthleteId, label: str) -> list[Day]:
    """Return the longest duration on each of the last 365 days that have a hold."""
    return station.holds.list_daily_bests(athlete_id, label)


@router.get("/api/athletes/{athlete_id}/counts", name="counts")
def list_counts(station: CurrentStation, athlete_id: AthleteId, kind: SegmentKind | None = None) -> list[Count]:
    """Count the rows of each label on each day of the last year. `kind` defaults to the running model's."""
    return station.holds.count_by_day(kind or station.segment_kind, date.today() - timedelta(PROGRESS_DAYS), athlete_id)


@router.get("/api/me", name="me")
def get_current_athlete(athlete: CurrentAthlete) -> Athlete:
    return athlete


@router.post("/api/me/code", name="code_for_another_phone")
def create_pairing_code(station: CurrentStation, athlete: CurrentAthlete) -> Code:
    return Code(code=station.athletes.create_code(athlete.id))


@router.put("/api/me/claim", name="claim_zone", status_code=204)
async def claim_zone(station: CurrentStation, athlete: CurrentAthlete, claim_request: Wanted) -> None:
    if all(area.name != claim_request.zone for area in station.areas):
        raise ApiError(404, "There is no such zone.")
    station.claims.claim(claim_request.zone, athlete, time.monotonic())
    await station.refresh()


@router.delete("/api/me/claim", name="release_zone", status_code=204)
async def release_zone(station: CurrentStation, athlete: CurrentAthlete) -> None:
    station.claims.release(lambda zone, claim: claim.athlete.id == athlete.id)
    station.publish_live_state()


@router.get("/api/health", name="health", responses={503: {"model": Health}})
async def get_health(request: Request, response: Response) -> Health:
    health: Health = request.app.state.monitor.get_health()
    response.status_code = 200 if health.ok else 503
    return health


@router.get("/metrics", name="metrics", response_class=Response)
async def get_metrics(station: CurrentStation, request: Request) -> Response:
    """Return the metrics in Prometheus's text format."""
    collector = HealthCollector(request.app.state.monitor.get_health(), station.saved_count)
    return Response(generate_latest(collector), media_type=CONTENT_TYPE_LATEST)
