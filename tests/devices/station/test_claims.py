"""The expiry of claims on zones."""

from poseclock_devices.station.claims import ZoneClaims
from poseclock_devices.station.storage.athletes import Athlete


def test_a_claim_expires_when_its_athlete_leaves():
    def measure_claim_duration(seen_s, is_holding=False):
        claims = ZoneClaims(leave_timeout_s=20)
        claims.claim("rings", Athlete(id=1, name="A"), 0)
        assert (claims.get_claim_at("rings", -1), claims.get_claim_at("rings", 1).athlete.id) == (None, 1)
        for now_s in range(2000):
            if now_s in seen_s:
                claims.mark_seen("rings", is_holding, now_s)
            claims.expire_claims(now_s)
            if not claims.by_zone:
                return now_s - 1
        return None

    assert [measure_claim_duration(seen_s) for seen_s in ([], range(50, 101), range(2000))] == [60, 120, 600]
    assert measure_claim_duration(range(2000), is_holding=True) is None
