"""Which athlete owns the holds of each zone. Times are on the monotonic clock."""

from collections.abc import Callable
from dataclasses import dataclass, field

from poseclock_devices.station.storage.athletes import Athlete
from poseclock_devices.station.types import ApiError

ARRIVAL_TIMEOUT_S = 60.0  # to walk from the phone to the zone
IDLE_TIMEOUT_S = 600.0  # since the last hold; a busy zone is never empty, so the athlete's departure is not detected


@dataclass
class Claim:
    athlete: Athlete
    since_s: float
    active_s: float
    seen_s: float | None = None
    records: dict[str, float] = field(default_factory=dict)


class ZoneClaims:
    def __init__(self, leave_timeout_s: float) -> None:
        self.by_zone: dict[str, Claim] = {}
        self._leave_timeout_s = leave_timeout_s

    def claim(self, zone: str, athlete: Athlete, now_s: float) -> None:
        existing = self.by_zone.get(zone)
        if existing and existing.athlete.id != athlete.id:
            raise ApiError(409, f"{existing.athlete.name} has that zone. It is free soon after they leave it.")
        self.release(lambda name, claim: claim.athlete.id == athlete.id)
        self.by_zone[zone] = Claim(athlete, existing.since_s if existing else now_s, now_s)

    def release(self, should_release: Callable[[str, Claim], bool]) -> None:
        self.by_zone = {zone: claim for zone, claim in self.by_zone.items() if not should_release(zone, claim)}

    def mark_seen(self, zone: str, is_holding: bool, now_s: float) -> None:
        if claim := self.by_zone.get(zone):
            claim.seen_s = now_s
            claim.active_s = now_s if is_holding else claim.active_s

    def expire_claims(self, now_s: float) -> None:
        self.release(lambda zone, claim: now_s > self._get_expiry_s(claim))

    def get_claim_at(self, zone: str, started_s: float) -> Claim | None:
        """Return the claim on `zone` if it began by `started_s`. An earlier hold belongs to someone else."""
        claim = self.by_zone.get(zone)
        return claim if claim and claim.since_s <= started_s else None

    def _get_expiry_s(self, claim: Claim) -> float:
        leave_s = claim.active_s + ARRIVAL_TIMEOUT_S if claim.seen_s is None else claim.seen_s + self._leave_timeout_s
        return min(leave_s, claim.active_s + IDLE_TIMEOUT_S)
