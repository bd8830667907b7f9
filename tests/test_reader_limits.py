"""Each reader rejects input over its limits, and reads large valid input, with bounded memory and CPU time."""

import io
import json
import struct
import subprocess
import sys
import zipfile
import zlib

import numpy as np
import pytest

from poseclock.pose.openpose import BODY_25B
from support import ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other systems do not cap memory")

MB = 2**20
CHILD_SCRIPT = """
import resource, sys
from pathlib import Path
from poseclock.errors import PoseclockError
from {module} import *
path = Path(sys.argv[1])
memory = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + 300 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
resource.setrlimit(resource.RLIMIT_CPU, (15, 15))
try:
    print({call})
except PoseclockError as error:
    print(error)
"""
READERS = {
    "labels.csv": ("poseclock.formats.labels", "len(read_labels(path, Vocabulary([], allow_unknown=True))), 'files'"),
    "table.csv": ("poseclock.formats.openpose", "len(read_openpose(path)[0].frames), 'frames'"),
    "frame.json": ("poseclock.formats.openpose", "len(read_openpose(path)), 'videos'"),
    "skill.toml": ("poseclock_train.simulation.skills", "len(load_skills([path])['skill'].shapes), 'variants'"),
    "station.toml": ("poseclock_devices.station.config", "'port', read_config(path, {}).port"),
    "video.xml": ("poseclock_train.stroke_paper.mediaeval", "read_task(path.parent.parent)"),
    "bench.json": ("poseclock_devices.bench.result", "read_result(path)"),
    "a.poseclock": ("poseclock.formats.bundle", "load_bundle(path).label_ids"),
    "poses.npz": ("poseclock_train.data.pose_files", "len(read_recording(path).tracks), 'poses'"),
}
HEADER = "video,label,start,end\n"
COLUMNS = ",".join(f"{joint}{axis}" for joint in BODY_25B for axis in "XYC") + ",video_name,video_frame\n"
NESTED_ENTITIES = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(10))
PERSON = {"pose_keypoints_2d": [1, 2, 0.5] * 25}


def read_with_limits(path, reader=None):
    module, call = reader or READERS[path.name]
    script = CHILD_SCRIPT.format(module=module, call=call)
    result = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert (result.returncode, result.stderr, result.stdout.count("\n")) == (0, "", 1)
    return result.stdout


@pytest.fixture
def directory(tmp_path):
    """Return a directory with MediaEval's training set layout, which the other readers ignore."""
    (tmp_path / "train").mkdir()
    (tmp_path / "train/video.mp4").touch()
    return tmp_path / "train"


def replace_member(released, name, content, method=zipfile.ZIP_DEFLATED, declared=None):
    """Return the released zip with member `name` replaced. `declared` overrides the member's recorded size."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(ROOT / "tests/released" / released) as source, zipfile.ZipFile(buffer, "w") as target:
        for other in {*source.namelist()} - {name}:
            target.writestr(other, source.read(other))
        target.writestr(name, content, method, 1)
        target.getinfo(name).file_size = declared or len(content)
    return buffer.getvalue()


def build_bundle(content, **options):
    return replace_member("bundle-2.poseclock", "manifest.json", content, **options)


def build_manifest(**changes):
    released = json.loads(zipfile.Path(ROOT / "tests/released/bundle-2.poseclock", "manifest.json").read_text())
    return json.dumps(released | changes)


def build_pose_file(name, dtype, shape, data=b"", **options):
    np.lib.format.write_array_header_1_0(head := io.BytesIO(), {"descr": dtype, "fortran_order": False, "shape": shape})
    return replace_member("poses-1.npz", f"{name}.npy", head.getvalue() + data, **options)


def build_zip_directory(count):
    directory = (b"PK\1\2" + bytes(42)) * count
    return directory + b"PK\5\6" + struct.pack("<4H2LH", 0, 0, 1, 1, len(directory), 0, 0)


def build_long_pose_file():
    count, buffer = 108_000, io.BytesIO()
    with np.load(ROOT / "tests/released/poses-1.npz") as file:
        rows = {name: file[name][:1].repeat(count, 0) for name in ("tracks", "times_s", "landmarks", "usable")}
        np.savez(buffer, **{**file, **rows})
    return buffer.getvalue()


CASES = {
    "lines": ("labels.csv", lambda: HEADER + "a,b\n" * 2_000_000, "limit of 2,000,000 lines"),
    "one line": ("table.csv", lambda: COLUMNS + "," * 60 * MB, "row 2: over the limit of 100,000 characters"),
    "one row of many lines": ("labels.csv", lambda: HEADER + '"\n",' * MB, "row 2: over the limit of 100,000"),
    "a long time": ("labels.csv", lambda: f"{HEADER}a,b,1,{'1' * 40_000}{' ' * 40_000}x", "is not a time"),
    "many columns": (
        "labels.csv",
        lambda: "file,label" + "," * 90_000 + "".join(f"\n{row},a" for row in range(30_000)),
        "30000 files",
    ),
    "a long table": (
        "table.csv",
        lambda: COLUMNS + "".join(f"{'0.5,' * 75}a,{row}\n" for row in range(30_000)),
        "30000 frames",
    ),
    "deep JSON": ("frame.json", lambda: "[" * 400_000, "limit of 32 levels"),
    "wide JSON": ("frame.json", lambda: "[" + "[]," * 5 * MB + "0]", "limit of 500,000 values"),
    "too many people": ("frame.json", lambda: json.dumps({"people": [PERSON] * 1001}), "limit of 1,000 people"),
    "maximum people": ("frame.json", lambda: json.dumps({"people": [PERSON] * 1000}), "1 videos"),
    "deep key": ("skill.toml", lambda: "a." * 400_000 + "a = 1", "limit of 32 levels"),
    "deep quoted key": ("skill.toml", lambda: "a = {" + '"\\"" . ' * 100_000 + "a = 1}", "limit of 32 levels"),
    "deep table": ("station.toml", lambda: "[" + "'a'." * 200_000 + "a]", "limit of 32 levels"),
    "deep array": ("station.toml", lambda: "a = " + "[" * 33 + "]" * 33, "limit of 32 levels"),
    "deeper array": ("station.toml", lambda: "a = " + "[" * 500_000, "limit of 32 levels"),
    "a long comment": ("station.toml", lambda: "port = 81 #" + ',"a".,\\"' * 100_000 + "." * 100_000, "port 81"),
    "variants": ("skill.toml", lambda: "".join(f"[variants.v{n}]\n" for n in range(201)), "limit of 200"),
    "maximum variants": ("skill.toml", lambda: "".join(f"[variants.v{n}]\n" for n in range(200)), "200 variants"),
    "entries": ("skill.toml", lambda: f"entries = {['skill'] * 100_000}\n[pose]", "limit of 200"),
    "entities": (
        "video.xml",
        lambda: f'<!DOCTYPE v [<!ENTITY e0 "ha">{NESTED_ENTITIES}]><video a="&e10;"/>',
        "DOCTYPE",
    ),
    "default attributes": (
        "video.xml",
        lambda: f'<!DOCTYPE v [<!ATTLIST a b CDATA "{"x" * MB}">]><video>{"<a/>" * 9999}</video>',
        "DOCTYPE",
    ),
    "deep XML": ("video.xml", lambda: "<a>" * 2 * MB, "limit of 32 levels"),
    "wide XML": ("video.xml", lambda: "<video>" + "<a/>" * MB, "limit of 100,000 elements"),
    "many errors": ("bench.json", lambda: json.dumps({"format": 1, "delays": [0] * 490_000}), "faults"),
    "members": ("a.poseclock", lambda: build_zip_directory(1_500_000), "limit of 10,000 members"),
    "a large member": ("a.poseclock", lambda: build_bundle(bytes(65 * MB)), "limit of 64 MB"),
    "a false size": ("a.poseclock", lambda: build_bundle(bytes(400 * MB), declared=100), "Bad CRC"),
    "bzip2": ("a.poseclock", lambda: build_bundle("{}", method=zipfile.ZIP_BZIP2), "neither stored nor deflated"),
    "a wide manifest": ("a.poseclock", lambda: build_bundle("[" + "[]," * 20 * MB + "0]"), "limit of 500,000 values"),
    "a deep manifest": ("a.poseclock", lambda: build_bundle('{"a":' * 33 + "0" + "}" * 33), "limit of 32 levels"),
    "labels": ("a.poseclock", lambda: build_bundle(build_manifest(labels=[{}] * 1001)), "limit of 1,000 labels"),
    "history": (
        "a.poseclock",
        lambda: build_bundle(build_manifest(input={"poses": 1001, "min_gap_s": 1})),
        "limit of 1,000 poses",
    ),
    "a huge shape": (
        "poses.npz",
        lambda: build_pose_file("tracks", "<i4", (10**12,)),
        "not have the size that it declares",
    ),
    "empty items": ("poses.npz", lambda: build_pose_file("warnings", "<U0", (10**9,)), "warnings is <U0"),
    "warnings": (
        "poses.npz",
        lambda: build_pose_file("warnings", "<U1", (1001,), bytes(4004)),
        "limit of 1,000 warnings",
    ),
    "a zip bomb": (
        "poses.npz",
        lambda: build_pose_file("tracks", "<i4", (2**29,), declared=2**31 + 128),
        "limit of 2,048 MB",
    ),
    "a huge header": (
        "poses.npz",
        lambda: replace_member("poses-1.npz", "format.npy", b"\x93NUMPY\2\0\xff\xff\xff\xff"),
        "not in version 1",
    ),
    "an hour": ("poses.npz", build_long_pose_file, "108000 poses"),
}


@pytest.mark.parametrize("case", CASES)
def test_counts_and_nesting(directory, case):
    name, make_content, expected_output = CASES[case]
    content = make_content()
    (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
    assert expected_output in read_with_limits(directory / name)
    (directory / name).unlink()


@pytest.mark.parametrize(("name", "limit_mb"), list(zip(READERS, (64, 1024, 16, 1, 1, 8, 16, 1024, 2048), strict=True)))
def test_file_one_byte_over_the_limit_is_rejected(directory, name, limit_mb):
    with (directory / name).open("wb") as file:
        file.truncate(limit_mb * MB + 1)
    assert f"over the limit of {limit_mb:,} MB" in read_with_limits(directory / name)


@pytest.mark.parametrize(("name", "cause"), [("station.toml", "limit of 1 MB"), ("labels.csv", "is not a file")])
def test_endless_file_is_rejected(directory, name, cause):
    (directory / name).symlink_to("/dev/zero")
    assert cause in read_with_limits(directory / name)


def test_case_insensitive_lookup_scales_to_thousands_of_files(directory):
    for number in range(8000):
        (directory / f"{number}.JPG").touch()
    (directory / "labels.csv").write_text("photo,label\n" + "".join(f"{number}.jpg,a\n" for number in range(8000)))
    assert read_with_limits(directory / "labels.csv") == "8000 files\n"


def test_image_over_the_pixel_limit_is_rejected(tmp_path):
    def encode_chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    header, rows = struct.pack(">IIBBBBB", 16_000, 16_000, 8, 2, 0, 0, 0), zlib.compress(bytes(10 * MB))
    chunks = b"".join(map(encode_chunk, (b"IHDR" + header, b"IDAT" + rows, b"IEND")))
    (path := tmp_path / "photo.png").write_bytes(b"\x89PNG\r\n\x1a\n" + chunks)
    assert "over the limit of 134,217,728 pixels" in read_with_limits(
        path, ("poseclock.sources.video", "[*Video.from_file(path)]")
    )
