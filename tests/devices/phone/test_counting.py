"""A stroke bundle in the phone runtime and the app."""

import re

import pytest
from playwright.sync_api import expect

from phone_support import (
    analyze_clip,
    assert_hold_cases_match,
    assert_replays_match,
    compute_conformance_results,
    load_runtime,
    open_app,
    open_phone_page,
    parse_segments,
    read_conformance_vectors,
    read_stored_holds,
    serve_directory,
    write_camera_file,
)
from poseclock import analyze
from support import RALLY, assert_holds, run


@pytest.fixture(scope="module")
def stroke_site(site, tmp_path_factory):
    directory = tmp_path_factory.mktemp("stroke_site")
    assert run("package", "web", "--model", "table-tennis", "-o", directory).returncode == 0
    return directory


def test_the_runtime_finds_pythons_strokes(stroke_site):
    vectors = read_conformance_vectors(stroke_site)
    results = compute_conformance_results(stroke_site, vectors)
    assert_hold_cases_match(vectors, results)
    assert all(case["events"] for case in vectors["replay"][:2])
    assert_replays_match(dict(enumerate(vectors["replay"])), results)
    with serve_directory(stroke_site) as server, open_phone_page() as page:
        assert load_runtime(page, server.url)["kind"] == "strokes"
        assert_holds(parse_segments(analyze_clip(page, RALLY)), analyze(RALLY, model="table-tennis"), 0.1)


def test_the_app_counts_live_and_in_a_video(stroke_site, tmp_path):
    with serve_directory(stroke_site) as server, open_phone_page(write_camera_file(RALLY, tmp_path)) as page:
        open_app(page, f"{server.url}#video").set_input_files("#file", RALLY)
        expect(page.locator("#tally")).to_have_text(
            re.compile(r"126\sbackhand · 6\sforehand · 4[67]\sa\sminute"), timeout=60_000
        )
        page.click("#keep")
        page.click("nav >> text=History")
        expect(page.locator("#days .time")).to_have_text(["6", "6"])
        expect(page.locator("#records li")).to_have_count(0)
        page.click("nav >> text=Live")
        page.click("#start")
        page.wait_for_function("() => Number(document.getElementById('clock').textContent) >= 4", timeout=60_000)
        assert "hand" in page.inner_text("#best")
        assert len(read_stored_holds(page)) >= 12 + 3
