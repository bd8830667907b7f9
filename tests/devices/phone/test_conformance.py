"""The TypeScript runtime against the vectors and the bundle that Python wrote into the package."""

import base64
import hashlib
import json
import re
import shutil
import zipfile

import numpy as np
import pytest

from phone_support import (
    add_test_script,
    analyze_clip,
    assert_hold_cases_match,
    assert_replays_match,
    compute_conformance_results,
    load_runtime,
    open_phone_page,
    parse_segments,
    read_conformance_vectors,
    serve_directory,
)
from poseclock import analyze
from poseclock.formats.bundle import ASSETS, MANIFEST, create_zip
from poseclock_devices.package.constants import WORKER_DIRECTORY, generate_sources
from poseclock_devices.package.runtime import serialize_manifest
from support import assert_holds

# The port reads no photos, and formats no output.
UNUSED_FIELDS = {"photoDuplicateDistance", "acceptsPhotos", "demoClipName", "segmentKind"}


@pytest.fixture(scope="module")
def vectors(site):
    return read_conformance_vectors(site)


@pytest.fixture(scope="module")
def results(site, vectors):
    return compute_conformance_results(site, vectors)


@pytest.fixture
def members(site):
    with zipfile.ZipFile(site / "poseclock/model.poseclock") as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_the_vectors_keep_their_published_keys(vectors):
    assert vectors["format"] == 1
    assert {part: " ".join(cases[0]) for part, cases in vectors.items() if part != "format"} == {
        "detector": "view boxes scores regions",
        "landmarks": "region points heatmap pose next_region quality",
        "classifier": "poses ages probabilities",
        "segmenter": "times probabilities end events",
        "holds": "times poses end events",
        "replay": "live min_hold zone frames calls classifier events",
    }
    assert " ".join(vectors["detector"][0]["boxes"]) == "fill indexes values"
    assert " ".join(vectors["holds"][0]["events"][0]) == "step kind label start end confidence variant"
    assert {key: " ".join(vectors["replay"][0][key][0]) for key in ("frames", "calls", "classifier", "events")} == {
        "frames": "time index size bytes",
        "calls": "name time arguments result",
        "classifier": "sums ages probabilities",
        "events": "step kind label start end confidence variant track",
    }


def test_the_api_keeps_its_published_names(site, server, planche_clip):
    script = """async () => {
        const module = await import("./index.js");
        const file = document.querySelector("input").files[0];
        const analysis = await clock.analyze(file, { record: true });
        const update = await clock.push(new ImageData(8, 8), 0);
        const objects = [module, module.PoseClock.prototype, module.Tally.prototype, new module.Tally(clock)];
        objects.push(clock.about, clock.about.labels[0], update, analysis, analysis.segments[0], analysis.people[0]);
        objects.push(await clock.timeStages(file));
        return objects.map((object) => Object.getOwnPropertyNames(object).sort().join(" "));
    }"""
    with open_phone_page() as page:
        load_runtime(page, server.url)
        page.set_input_files("input", planche_clip)
        assert page.evaluate(script) == [
            "PoseClock PoseClockError Tally",
            "about analyze constructor dispose endHolds name push timeStages watch",
            "add constructor perMinute text",
            "counts last total",
            "accelerator bones kind labels maxCameraGap maxGap minHold rallyRest setRest",
            "id name variants",
            "events holds people time",
            "duration people segments warnings",
            "confidence duration end label start track variant",
            "flaw label landmarks time track",
            "frames stages timerCost wall",
        ]
        load_runtime(page, server.url, minHold=3, zone=[0, 0, 1, 1], accelerator="wasm", poseRate=1000)
        assert parse_segments(analyze_clip(page, planche_clip)) == []
    types = re.findall(r"export (?:interface|type) (\w+)", (site / "poseclock/types.d.ts").read_text())
    assert (
        " ".join(sorted(types)) == "About Analysis Flaw HoldEvent Label Options Person Reading Segment Timings Update"
    )


@pytest.mark.parametrize(
    ("part", "key", "tolerance"),
    [
        ("detector", "regions", 0.01),
        ("landmarks", "pose", 0.01),
        ("landmarks", "next_region", 0.01),
        ("landmarks", "quality", 1e-4),
        ("classifier", "probabilities", 0.03),
    ],
)
def test_each_stage_gives_pythons_numbers(vectors, results, part, key, tolerance):
    assert any(case[key] for case in vectors[part])
    for case, result in zip(vectors[part], results[part], strict=True):
        assert np.array(result[key]) == pytest.approx(np.array(case[key]), abs=tolerance)


def test_probabilities_give_pythons_events_at_the_same_steps(vectors, results):
    assert {event["kind"] for case in vectors["segmenter"] for event in case["events"]} == {"start", "end", "withdraw"}
    for case, result in zip(vectors["segmenter"], results["segmenter"], strict=True):
        assert result["events"] == [pytest.approx(event, abs=1e-6) for event in case["events"]]


def test_poses_give_pythons_refined_holds(vectors, results):
    assert len(vectors["holds"]) == 3
    assert_hold_cases_match(vectors, results)


def test_replays_give_pythons_calls_and_events(vectors, results):
    assert [any(event["kind"] == "end" for event in case["events"]) for case in vectors["replay"]] == [True] * 3
    assert_replays_match(dict(enumerate(vectors["replay"])), results)


def test_every_tensor_is_freed(results):
    assert results["tensors"]["freed"] == results["tensors"]["created"] > 1000


def test_the_generated_sources_are_current_and_every_value_is_used():
    sources = generate_sources()
    for name, text in sources.items():
        assert (WORKER_DIRECTORY / name).read_text() == text, "run `python -m poseclock_devices.package.constants`"
    code = "".join(path.read_text() for path in WORKER_DIRECTORY.rglob("*.ts") if path.name not in sources)
    names = re.findall(r"(?m)^(?:  |export const )(\w+)", "".join(sources.values()))
    assert set(names) - set(re.findall(r"\w+", code)) == UNUSED_FIELDS


def test_both_runtimes_open_the_packaged_bundle(site, members, tmp_path, planche_clip, planche_holds):
    assert_holds(analyze(planche_clip, model=site / "poseclock/model.poseclock"), planche_holds, 1e-9)
    directory, manifest = shutil.copytree(site / "poseclock", tmp_path / "poseclock"), json.loads(members[MANIFEST])
    assert " ".join(manifest) == "format labels input scheduler kind segmenter classifier sha256"

    def load_bundle(**changes):
        (directory / "model.poseclock").write_bytes(create_zip(members | serialize_manifest(manifest | changes)))
        load_runtime(page, server.url)

    with serve_directory(tmp_path) as server, open_phone_page() as page:
        page.route("**/*", lambda route: route.continue_())  # disables the cache
        load_bundle(constants={"engine": {"MIN_HOLD_S": 3}})  # earlier packages have this key, which is ignored
        assert_holds(parse_segments(analyze_clip(page, planche_clip)), planche_holds, 0.1)
        for changes, message in (({"format": 4}, "needs a newer poseclock"), ({"sha256": {}}, "match its SHA-256")):
            with pytest.raises(Exception, match=message):
                load_bundle(**changes)
        shutil.copy(ASSETS / "calisthenics.poseclock", directory / "model.poseclock")
        with pytest.raises(Exception, match="poseclock package"):
            load_runtime(page, server.url)


def test_a_bundle_with_a_missing_or_mistyped_value_is_refused(server, members):
    manifest = json.loads(members[MANIFEST])
    script = """(encoded) => bundle.loadBundle(Uint8Array.from(atob(encoded), (byte) => byte.charCodeAt(0)), "a")
        .then(() => "accepted", (error) => error.message)"""
    # The classifier is only hashed here, so an empty one keeps each bundle small.
    classifier = {manifest["classifier"]: b""}
    manifest["sha256"] = {manifest["classifier"]: hashlib.sha256(b"").hexdigest()}

    def get_outcome(edited_manifest):
        content = create_zip(serialize_manifest(edited_manifest) | classifier)
        return page.evaluate(script, base64.b64encode(content).decode())

    def remove_key(mapping, key):
        return {name: value for name, value in mapping.items() if name != key}

    with open_phone_page() as page:
        page.goto(f"{server.url}poseclock/")
        add_test_script(page, "bundle")
        assert get_outcome(manifest) == get_outcome(remove_key(manifest, "kind")) == "accepted"
        assert "kind is missing or invalid" in get_outcome(manifest | {"kind": "laps"})
        strokes = manifest | {"kind": "strokes", "input": remove_key(manifest["input"], "delay_s")}
        assert "input.delay_s is missing" in get_outcome(strokes)
        assert "labels.name is missing" in get_outcome(manifest | {"labels": [{"id": "none"}]})
        for key in ("labels", "input", "scheduler", "segmenter", "classifier"):
            assert re.search(rf"\({key}\S* is missing", get_outcome(remove_key(manifest, key)))
        for section, keys in (
            ("input", ("poses", "min_gap_s")),
            ("scheduler", ("look_s",)),
            ("segmenter", ("switch_cost", "swap_cost", "which_weight", "edge_step_s")),
        ):
            for key in keys:
                for edited in (remove_key(manifest[section], key), manifest[section] | {key: "2"}):
                    assert f"{section}.{key} is missing or invalid" in get_outcome(manifest | {section: edited})


def test_a_bundle_with_flipped_bits_is_refused_or_read_unchanged(site, server):
    content = (site / "poseclock/model.poseclock").read_bytes()
    with zipfile.ZipFile(site / "poseclock/model.poseclock") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
        manifest_end = archive.getinfo(MANIFEST).compress_size
    random = np.random.default_rng(0)
    # The manifest comes first and the zip's directory last.
    flips = [[int(offset), 1 << int(random.integers(8))] for offset in random.integers(-350, manifest_end, 1500)]
    edited = json.loads(members[MANIFEST])
    del edited["segmenter"]["switch_cost"]
    script = """async ([content, edited, flips]) => {
        const read = (bytes) => bundle.loadBundle(bytes, "a").then(
            (result) => JSON.stringify({ ...result, classifier: result.classifier.length }),
            (error) => error.message,
        );
        const outcomes = [await read(Uint8Array.from(content)), await read(Uint8Array.from(edited))];
        for (const [offset, bit] of flips) {
            const bytes = Uint8Array.from(content);
            bytes[(offset + bytes.length) % bytes.length] ^= bit;
            outcomes.push(await read(bytes));
        }
        return outcomes;
    }"""
    with open_phone_page() as page:
        page.goto(f"{server.url}poseclock/")
        add_test_script(page, "bundle")
        files = [list(content), list(create_zip(members | {MANIFEST: json.dumps(edited).encode()}))]
        intact, tampered, *outcomes = page.evaluate(script, [*files, flips])
    assert json.loads(intact)["poseCount"] == 6
    assert "its manifest does not match its SHA-256" in tampered
    assert not [
        flip for flip, outcome in zip(flips, outcomes, strict=True) if outcome != intact and outcome[:3] != "a: "
    ]
