"""Athletes, and the tokens with which phones act for them."""

import hashlib
import secrets
import sqlite3
import threading
import time
from dataclasses import dataclass

from pydantic import BaseModel

from poseclock_devices.station.names import fold_name
from poseclock_devices.station.storage.database import Database, generate_secret, request_purge
from poseclock_devices.station.types import ApiError

MAX_ATHLETES = 10_000
MAX_PHONES_PER_ATHLETE = 10  # beyond it, the oldest is signed out
CODE_LIFETIME_S = 600
_MAX_CODE_ATTEMPTS = 5


class Athlete(BaseModel):
    id: int
    name: str


class SignedIn(Athlete):
    token: str


@dataclass
class _PairingCode:
    digits: str
    expires_s: float
    remaining_attempts: int = _MAX_CODE_ATTEMPTS


class Athletes:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._codes: dict[int, _PairingCode] = {}
        self._code_lock = threading.Lock()

    def list_all(self) -> list[Athlete]:
        return [Athlete(**row) for row in self._database.query("SELECT id, name FROM athletes ORDER BY folded")]

    def add(self, name: str) -> SignedIn:
        with self._database.open_transaction() as connection:
            # The stored `folded` column may come from a version that kept some invisible characters.
            if fold_name(name) in {fold_name(row[0]) for row in connection.execute("SELECT name FROM athletes")}:
                raise ApiError(409, "Somebody has that name. Choose it from the list if it is you, or add an initial.")
            if connection.execute("SELECT count(*) FROM athletes").fetchone()[0] >= MAX_ATHLETES:
                raise ApiError(409, f"The station has {MAX_ATHLETES:,} athletes. Ask the owner to remove some.")
            cursor = connection.execute("INSERT INTO athletes (name, folded) VALUES (?, ?)", [name, fold_name(name)])
            return _sign_in(connection, int(cursor.lastrowid or 0))

    def find_by_token(self, token: str) -> Athlete | None:
        query = "SELECT id, name FROM athletes JOIN phones ON id = athlete_id WHERE token_sha256 = ?"
        return next((Athlete(**row) for row in self._database.query(query, [_hash_token(token)])), None)

    def create_code(self, athlete_id: int) -> str:
        """Return a code that signs in one more phone. Without codes, anyone could take over a name and its records."""
        with self._database.open_connection() as connection:
            _get_athlete_name(connection, athlete_id)
        code = self._codes[athlete_id] = _PairingCode(
            f"{secrets.randbelow(10**6):06}", time.monotonic() + CODE_LIFETIME_S
        )
        return code.digits

    def sign_in_with_code(self, athlete_id: int, digits: str) -> SignedIn:
        with self._code_lock:
            code = self._codes.get(athlete_id)
            if code is None or not code.remaining_attempts or time.monotonic() > code.expires_s:
                raise ApiError(403, "Get a new code from your other phone, or from the owner.")
            if not secrets.compare_digest("".join(digits.split()).encode(errors="replace"), code.digits.encode()):
                code.remaining_attempts -= 1
                raise ApiError(403, "That code is wrong.")
            del self._codes[athlete_id]
        with self._database.open_transaction() as connection:
            return _sign_in(connection, athlete_id)

    def remove(self, athlete_id: int) -> None:
        """Delete the athlete with their holds and phones, and request a purge of the remaining copies."""
        with self._database.open_transaction() as connection:
            _get_athlete_name(connection, athlete_id)
            connection.execute("DELETE FROM athletes WHERE id = ?", [athlete_id])
            request_purge(connection)
        self._codes.pop(athlete_id, None)


def _get_athlete_name(connection: sqlite3.Connection, athlete_id: int) -> str:
    if not (row := connection.execute("SELECT name FROM athletes WHERE id = ?", [athlete_id]).fetchone()):
        raise ApiError(404, "There is no such athlete.")
    return str(row[0])


def _sign_in(connection: sqlite3.Connection, athlete_id: int) -> SignedIn:
    name, token = _get_athlete_name(connection, athlete_id), generate_secret()
    connection.execute("INSERT INTO phones VALUES (?, ?)", [_hash_token(token), athlete_id])
    oldest_query = "SELECT rowid FROM phones WHERE athlete_id = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?"
    connection.execute(f"DELETE FROM phones WHERE rowid IN ({oldest_query})", [athlete_id, MAX_PHONES_PER_ATHLETE])
    return SignedIn(id=athlete_id, name=name, token=token)


def _hash_token(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
