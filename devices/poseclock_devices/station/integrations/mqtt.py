"""Publication of holds to an MQTT broker. The database is the queue, so an outage loses no hold."""

import json
import logging
import sqlite3
import sys
import threading
from contextlib import suppress
from typing import Any

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from poseclock.errors import PoseclockError
from poseclock.tasks import SegmentKind
from poseclock_devices.station.config import MqttConfig
from poseclock_devices.station.storage.database import Database
from poseclock_devices.station.storage.holds import MQTT_SENT_KEY, Holds
from poseclock_devices.station.types import VERSION

log = logging.getLogger("poseclock")

_BATCH_SIZE = 20
_KEEP_ALIVE_S = 15
_HOLD_SENSORS: dict[str, dict[str, str]] = {
    "label": {"name": "Last skill", "icon": "mdi:gymnastics"},
    "duration": {"name": "Last hold", "device_class": "duration", "unit_of_measurement": "s"},
    "zone": {"name": "Last zone", "icon": "mdi:map-marker"},
}
_SENSORS = {
    "hold": _HOLD_SENSORS,
    "stroke": _HOLD_SENSORS | {"label": {"name": "Last stroke", "icon": "mdi:table-tennis"}, "duration": {}},
}


def check_host(config: MqttConfig) -> None:
    """Reject a host that IDNA cannot encode. Its UnicodeError is no OSError, and would end paho's thread."""
    try:
        config.host.encode("idna")
    except UnicodeError as error:
        raise PoseclockError("mqtt.host: each dot-separated label must have 1 to 63 characters") from error


class MqttPublisher:
    """Publishes each hold at least once. `sent_seq` is saved with the next hold and on close, to avoid a write."""

    def __init__(self, config: MqttConfig, station_name: str, database: Database, segment_kind: SegmentKind) -> None:
        check_host(config)
        self._sensors = _SENSORS[segment_kind]
        self.connection_error: str | None = "not yet connected"
        self._config, self._name, self._database, self._holds = config, station_name, database, Holds(database)
        self._id = database.get_setting("station_id")
        self._topic = f"{config.topic}/{self._id}"
        if (sent_seq := database.get_setting(MQTT_SENT_KEY)) is None:  # holds older than the broker config are not sent
            sent_seq = max((hold.seq or 0 for hold in self._holds.list_latest(1)), default=0)
            with suppress(sqlite3.Error):  # on a full disk, it is stored with the next hold
                database.put_setting(MQTT_SENT_KEY, sent_seq)
        self.sent_seq: int = sent_seq
        self._changed = threading.Condition()
        self._acknowledged: set[int] = set()
        self._has_pending_holds, self._is_closing = True, False
        client = self._client = Client(CallbackAPIVersion.VERSION2, f"poseclock-{self._id}")
        client.username_pw_set(config.username, config.password.get_secret_value() if config.password else None)
        if config.tls:
            client.tls_set()
        client.will_set(f"{self._topic}/status", "offline", 1, retain=True)
        client.reconnect_delay_set(1, 10)
        client.on_connect, client.on_publish = self._on_connect, self._on_publish
        client.on_connect_fail = self._on_connect_fail
        client.on_disconnect = lambda *_: self._set_connection_error(self.connection_error or "closed the connection")

    def start(self) -> None:
        self._client.connect_async(*self._config.address, _KEEP_ALIVE_S)
        self._client.loop_start()
        threading.Thread(target=self._run_publish_loop, name="poseclock-mqtt", daemon=True).start()

    def notify_pending_holds(self) -> None:
        with self._changed:
            self._has_pending_holds = True
            self._changed.notify_all()

    def close(self) -> None:
        self._is_closing = True
        self.notify_pending_holds()
        with suppress(RuntimeError, ValueError):  # the client is not connected
            self._client.publish(f"{self._topic}/status", "offline", 1, retain=True).wait_for_publish(1)
        self._client.disconnect()
        with suppress(sqlite3.Error):
            self._database.put_setting(MQTT_SENT_KEY, self.sent_seq)

    def _run_publish_loop(self) -> None:
        while not self._is_closing:
            with self._changed:
                self._changed.wait_for(lambda: self._has_pending_holds)
                self._has_pending_holds = False
                self._acknowledged.clear()
            with suppress(sqlite3.Error):  # retried with the next hold
                while self._publish_batch():
                    pass

    def _publish_batch(self) -> bool:
        """Return whether a batch was published. paho retains it, and resends it after each reconnection."""
        if (
            self._is_closing
            or self.connection_error
            or not (batch := self._holds.list_after(self.sent_seq, _BATCH_SIZE))
        ):
            return False
        payloads = (json.dumps({"station": self._id, **hold.model_dump()}) for hold in batch)
        message_ids = {self._client.publish(f"{self._topic}/hold", payload, 1).mid for payload in payloads}
        with self._changed:
            self._changed.wait_for(lambda: message_ids <= self._acknowledged or self._is_closing)
            if message_ids <= self._acknowledged:
                self.sent_seq = batch[-1].seq or self.sent_seq
            self._acknowledged.clear()
        return True

    def _on_publish(self, client: Client, data: object, message_id: int, *_: object) -> None:
        with self._changed:
            self._acknowledged.add(message_id)
            self._changed.notify_all()

    def _on_connect_fail(self, *_: object) -> None:
        """Record the cause. paho does not pass the exception, but calls this while handling it."""
        verify_message = getattr(sys.exception(), "verify_message", None)
        self._set_connection_error(
            f"has a certificate that is not trusted ({verify_message.rstrip('.')})"
            if verify_message
            else "cannot be reached"
        )

    def _on_connect(self, client: Client, data: object, flags: object, reason: ReasonCode, *_: object) -> None:
        self._set_connection_error(f"refused the station: {reason}" if reason.is_failure else None)
        if reason.is_failure:
            return
        for key, sensor in self._sensors.items() if self._config.discovery else ():
            topic = f"{self._config.discovery}/sensor/poseclock_{self._id}/{key}/config"
            # An empty payload removes a sensor that was announced under another model.
            client.publish(
                topic, json.dumps(self._build_discovery_payload(key, sensor)) if sensor else "", 1, retain=True
            )
        client.publish(f"{self._topic}/status", "online", 1, retain=True)
        self.notify_pending_holds()

    def _build_discovery_payload(self, key: str, sensor: dict[str, str]) -> dict[str, Any]:
        """Return Home Assistant's sensor config. No user-supplied name is part of a template or a topic."""
        return {
            **sensor,
            "unique_id": f"poseclock_{self._id}_{key}",
            "state_topic": f"{self._topic}/hold",
            "value_template": f"{{{{ value_json.{key} }}}}",
            "json_attributes_topic": f"{self._topic}/hold",
            "availability_topic": f"{self._topic}/status",
            "force_update": True,
            "qos": 1,
            "origin": {"name": "poseclock", "sw_version": VERSION},
            "device": {
                "identifiers": [f"poseclock_{self._id}"],
                "name": self._name,
                "sw_version": VERSION,
            },
        }

    def _set_connection_error(self, connection_error: str | None) -> None:
        if connection_error != self.connection_error and not self._is_closing:
            log.warning("The MQTT broker %s", connection_error or "is connected")
        self.connection_error = connection_error
