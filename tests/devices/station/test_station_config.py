"""Reading and validating the station's config file."""

import pytest

from poseclock import PoseclockError
from poseclock_devices.station.config import read_config

CAMERA = '[[cameras]]\nsource = "rtsp://me:hunter2@127.0.0.1/1"\n'


def read_config_text(tmp_path, text, encoding="utf-8"):
    (tmp_path / "a.toml").write_text(text, encoding)
    return read_config(tmp_path / "a.toml", {})


def test_config_keys_and_values_are_normalized(tmp_path):
    expected = read_config_text(
        tmp_path, 'port = 81\nleave_s = 9\ndata = "d"\n[[cameras]]\nsource = "0"\n[mqtt]\nhost = "h"\npassword = "12"'
    )
    loose_text = "Port = \"81\"\r\n\r\nLeave-S = 9.0\r\nDATA = 'd'\r\n[Cameras]\r\nSource = 0\r\n"
    loose_text += '[MQTT]\r\nhost = "h"\r\npassword = 12'
    assert read_config_text(tmp_path, loose_text, "utf-8-sig") == expected
    assert expected.data == tmp_path / "d"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("prot = 1\n" + CAMERA, "prot: unknown key; did you mean port?"),
        ("port = 99999\n" + CAMERA, "port: Input should be less"),
        (CAMERA + "port = 1", "cameras[1].port: belongs at the top"),
        (CAMERA + CAMERA, "cameras: each needs a unique name"),
        (CAMERA + "[[cameras]]\nname = 'b'", "cameras[2].source: Field required"),
        (CAMERA + "[mqtt]\nhost = 'mqtt://me:hunter2@h'", "mqtt.host: a name or an address"),
        (CAMERA + "[mqtt]\nhost = 'h'\ntopic = 'a/#'", "mqtt.topic"),
        (CAMERA + "[mqtt]\nhost = 'h'\npassword = ['hunter2']", "mqtt.password"),
        ("[[cameras]]\nsource = rtsp://me:hunter2@h", "line 2"),
        ("listen = '0.0.0.0:80'", "listen: an address with no port"),
        ("min_hold = 2", "the owner's page"),
        ("format = 2", "needs a newer poseclock"),
        ("port = 1\nPORT = 2", "port is given twice"),
        ("a = " + "[" * 5000, "over the limit of 32 levels"),
    ],
    ids=range(14),
)
def test_a_config_error_names_its_key_and_no_password(tmp_path, text, cause):
    with pytest.raises(PoseclockError) as raised:
        read_config_text(tmp_path, text)
    assert (cause in str(raised.value), "hunter2" in str(raised.value)) == (True, False), raised.value
