"""Publication of holds to a real Mosquitto broker."""

import getpass
import json
import subprocess
from contextlib import closing, contextmanager

import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from camera_fakes import end_hold, install_fake_pi_camera
from poseclock import PoseclockError
from poseclock_devices.station.config import MqttConfig
from poseclock_devices.station.integrations.mqtt import MqttPublisher
from poseclock_devices.station.storage.database import Database
from station_support import StationProcess, find_free_port, run_server, wait_until
from support import find_program


@contextmanager
def subscribe(port):
    """Yield a function that returns payloads by topic suffix. The broker queues messages between sessions."""
    client, messages = Client(CallbackAPIVersion.VERSION2, "test", clean_session=False), []
    client.username_pw_set("gym", "hunter2")
    client.on_message = lambda client, data, message: messages.append(message)
    client.on_subscribe = lambda *_: messages.append(None)
    client.connect("127.0.0.1", port)
    client.subscribe("#", 1)
    client.loop_start()
    wait_until(lambda: None in messages)
    yield lambda suffix: [
        json.loads(message.payload) for message in messages if message and message.topic.endswith(suffix)
    ]
    client.disconnect()


def test_holds_made_while_the_broker_is_down_arrive_later(tmp_path):
    pi_camera = install_fake_pi_camera(tmp_path)
    port, name = find_free_port(), '{{ 7*7 }} "/#+'
    subprocess.run([find_program("mosquitto_passwd"), "-c", "-b", tmp_path / "users", "gym", "hunter2"], check=True)
    settings = f"listener {port} 127.0.0.1\npassword_file {tmp_path}/users\nuser root\n"
    settings += f"persistence true\npersistence_location {tmp_path}/\n"
    (tmp_path / "broker.conf").write_text(settings)
    broker = [find_program("mosquitto"), "-c", tmp_path / "broker.conf"]
    config = f"name = '{name}'\n[[cameras]]\nsource = 'picamera'\n"
    config += f"[mqtt]\nhost = '127.0.0.1'\nport = {port}\nusername = 'gym'\npassword = 'hunter2'"
    with run_server(broker, port) as broker_process, StationProcess(tmp_path, config=config, **pi_camera) as station:
        with subscribe(port) as get_payloads:
            station.add_athlete(name)[1].put("/api/me/claim", json={"zone": "Camera"})
            end_hold(station, tmp_path)
            (first,), sensors = wait_until(lambda: get_payloads("/hold")), get_payloads("/config")
        assert (first["athlete"], first["label"]) == (name, "planche")
        assert [*first] == ["station", *station.get_holds()[0]]
        assert {key for sensor in sensors for key in sensor} == {
            *("name", "icon", "device_class", "unit_of_measurement", "unique_id", "state_topic", "value_template"),
            *("json_attributes_topic", "availability_topic", "force_update", "qos", "origin", "device"),
        }
        assert "poseclock_mqtt_connected 1" in station.local.get("/metrics").text
        assert {(sensor["device"]["name"], sensor["state_topic"]) for sensor in sensors} == {
            (name, f"poseclock/{first['station']}/hold")
        }
        assert all(sensor["value_template"].strip("{} ").removeprefix("value_json.") in first for sensor in sensors)
        broker_process.terminate()
        wait_until(lambda: "MQTT" in "".join(station.get_health()["problems"]))
        end_hold(station, tmp_path)
        wait_until(lambda: len(station.get_holds()) == 2)
        station.process.kill()
    with StationProcess(tmp_path, config=config, **pi_camera) as restarted:
        wait_until(lambda: "cannot be reached" in "".join(restarted.get_health()["problems"]))
        with run_server(broker, port), subscribe(port) as get_payloads:
            wait_until(lambda: {hold["id"] for hold in get_payloads("/hold")} == {restarted.get_holds()[1]["id"]})
    assert "hunter2" not in "".join(station.log + restarted.log)


def test_a_broker_over_tls_is_trusted_by_the_systems_certificates(tmp_path, monkeypatch):
    port, plain_port, key, certificate = (
        find_free_port(),
        find_free_port(),
        tmp_path / "key.pem",
        tmp_path / "certificate.pem",
    )
    signing_arguments = "req -x509 -nodes -newkey rsa:2048 -subj /CN=broker -addext subjectAltName=IP:127.0.0.1".split()
    subprocess.run(
        [find_program("openssl"), *signing_arguments, "-keyout", key, "-out", certificate],
        check=True,
        capture_output=True,
    )
    settings = f"user {getpass.getuser()}\nallow_anonymous true\nlistener {plain_port} 127.0.0.1\n"
    settings += f"listener {port} 127.0.0.1\nkeyfile {key}\ncertfile {certificate}\n"
    (tmp_path / "broker.conf").write_text(settings)

    @contextmanager
    def run_publisher(segment_kind):
        config = MqttConfig(host="127.0.0.1", port=port, tls=True)
        with (
            closing(Database(tmp_path)) as database,
            closing(MqttPublisher(config, "Gym", database, segment_kind)) as publisher,
        ):
            publisher.start()
            wait_until(lambda: publisher.connection_error != "not yet connected")
            yield publisher.connection_error

    with run_server([find_program("mosquitto"), "-c", tmp_path / "broker.conf"], port):
        with run_publisher("hold") as connection_error:
            assert "certificate that is not trusted" in connection_error
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        for segment_kind in ("hold", "stroke"):
            with run_publisher(segment_kind) as connection_error:
                assert connection_error is None
        with subscribe(plain_port) as get_payloads:
            wait_until(lambda: len(get_payloads("/config")) >= 2)
            assert {sensor["name"] for sensor in get_payloads("/config")} == {"Last stroke", "Last zone"}


def test_an_invalid_broker_host_is_rejected(tmp_path):
    with closing(Database(tmp_path)) as database, pytest.raises(PoseclockError, match=r"mqtt\.host"):
        MqttPublisher(MqttConfig(host="broker..invalid"), "Gym", database, "hold")
