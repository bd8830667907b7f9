"""The report, in Chromium."""

import re
import shutil
from dataclasses import replace
from itertools import groupby, islice

import pytest
from PIL import Image
from playwright.sync_api import expect

from poseclock import Segment, analyze_file
from poseclock.formats.bundle import Label
from poseclock.formats.labels import Vocabulary, read_labelled_directory
from poseclock.outputs import text
from poseclock.outputs.drawing import IDLE_COLOUR, Canvas
from poseclock.outputs.formatters import create_formatter
from poseclock.outputs.overlay import write_overlay
from poseclock.outputs.report import write_report
from support import PLANCHE, assert_holds, render_frames, run, write_video


def seek_video(page, time_s):
    page.wait_for_function("() => video.readyState >= 2")
    page.fill("#seek", str(time_s))
    page.wait_for_function(f"() => !video.seeking && Math.abs(video.currentTime - {time_s}) < 0.01")


def get_probability(page, name):
    return int(page.locator(".probability", has_text=name).locator("span").last.inner_text().rstrip("%"))


def test_everything_follows_the_play_position(page, planche_clip, planche_holds, tmp_path):
    name = "<img src=x onerror=boom()>$title & é.mp4"
    shutil.copy(planche_clip, tmp_path / name)
    (tmp_path / "labels.csv").write_text(f"video,label,start,end\n{name},planche,1.1,3.1\n", "utf-8")
    assert run("analyze", name, "--report", "out.html", "--labels", "labels.csv", cwd=tmp_path).returncode == 0
    (tmp_path / name).unlink()
    page.goto((tmp_path / "out.html").as_uri())
    expect(page.locator("h1")).to_have_text(name)
    for lane in ("Raw", "Heuristic", "Viterbi", "Truth"):
        expect(page.get_by_label(lane, exact=True)).to_contain_text("Planche")

    seek_video(page, 0.2)
    assert get_probability(page, "None") > 50
    expect(page.locator("#clock")).to_be_hidden()
    before = page.evaluate("canvas.toDataURL()")
    seek_video(page, 2.5)
    assert get_probability(page, "Planche") > 50
    expect(page.locator("#clock")).to_have_text(f"Planche {2.5 - planche_holds[0].start:.2f} s")
    assert page.evaluate("canvas.toDataURL()") != before

    page.click(".hold")
    assert page.evaluate("video.currentTime") == pytest.approx(planche_holds[0].start, abs=0.01)
    page.click("#play")
    expect(page.locator("#clock")).to_contain_text("Planche 1.", timeout=15_000)


def test_a_long_video_is_linked(page, engine, planche_clip, tmp_path, monkeypatch):
    monkeypatch.setattr("poseclock.outputs.report.MAX_EMBEDDED_DURATION_S", 1)
    clip = shutil.copy(planche_clip, tmp_path / "day #1?.mp4")
    write_report(analyze_file(clip, engine, record=True), engine, tmp_path / "out.html")
    page.goto((tmp_path / "out.html").as_uri())
    seek_video(page, 2.5)
    assert page.evaluate("video.currentSrc") == clip.as_uri()


def test_a_photo_has_a_report(page, tmp_path):
    Image.fromarray(PLANCHE.render(2)).save(tmp_path / "photo.png")
    run("analyze", "photo.png", "--report", "out.html", cwd=tmp_path)
    page.goto((tmp_path / "out.html").as_uri())
    expect(page.locator("#clock")).to_have_text("Planche")
    assert page.evaluate("document.querySelector('#stage img').naturalWidth") == 640


def save_labels(page, tmp_path):
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(tmp_path / download.value.suggested_filename)
    return tmp_path / "labels.csv"


def test_labels_are_corrected_and_saved(page, engine, planche_clip, tmp_path):
    name = '=a, "b".mp4'
    shutil.copy(planche_clip, tmp_path / name)
    run("analyze", name, "--report", "out.html", cwd=tmp_path)
    page.goto((tmp_path / "out.html").as_uri())
    expect(page.locator(".hold")).to_contain_text("full")
    first, second = page.locator("#rows .row").nth(0), page.locator("#rows .row").nth(1)
    first.get_by_label("label").fill("Maltese")
    first.get_by_label("variant").fill("Half-lay")
    seek_video(page, 1.0)
    page.click("#ahead")
    first.get_by_text("start here").click()
    lane = page.get_by_label("Your labels")
    lane.locator(".end").hover()
    box = lane.bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 5, steps=3)
    page.mouse.up()

    page.click("#add")
    second.get_by_label("label").fill("Frog stand")
    second.get_by_label("start").fill("2")
    expect(page.locator("#validation-error")).to_have_text("Row 2 overlaps row 1.")
    expect(page.locator("#save")).to_be_disabled()
    second.get_by_label("start").fill("3")
    second.get_by_label("end").fill("99")

    (labelled,) = read_labelled_directory(
        save_labels(page, tmp_path), Vocabulary([*engine.bundle.labels, Label("frog_stand", "Frog stand")])
    )
    holds = labelled.to_segments(101 / 24, 100 / 24)
    assert_holds(holds, [Segment("maltese", 25 / 24, 101 / 48), Segment("frog_stand", 3, 101 / 24)], 0.01)
    assert (labelled.path.name, holds[0].variant) == (name, "half_lay")

    run("analyze", name, "--report", "again.html", "--labels", "labels.csv", cwd=tmp_path)
    page.goto((tmp_path / "again.html").as_uri())
    expect(second.get_by_label("label")).to_have_value("Frog stand")
    for _ in holds:
        first.get_by_text("Remove").click()
    assert [
        row.label
        for row in read_labelled_directory(save_labels(page, tmp_path), Vocabulary(engine.bundle.labels))[0].rows
    ] == ["none"]


def test_truth_is_not_shown_for_another_file_with_the_same_name(page, planche_clip, tmp_path):
    for day in ("mon", "tue"):
        (tmp_path / day).mkdir()
    shutil.copy(planche_clip, tmp_path / "mon/set1.mp4")
    write_video(tmp_path / "tue/set1.mp4", islice(render_frames(PLANCHE), 12))
    (tmp_path / "labels.csv").write_text("video,label,start,end\nmon/set1.mp4,planche,0.1,0.4\n")
    arguments = ("mon/set1.mp4", "tue/set1.mp4", "--report", "out.html", "--labels", "labels.csv")
    assert "has no row for tue/set1.mp4" in run("analyze", *arguments, cwd=tmp_path).stderr
    for name, expected_count in (("out-set1.html", 1), ("out-set1-2.html", 0)):
        page.goto((tmp_path / name).as_uri())
        expect(page.get_by_label("Viterbi", exact=True)).to_be_visible()
        expect(page.get_by_label("Truth", exact=True)).to_have_count(expected_count)


def test_every_output_rounds_once(page, engine, planche_clip, tmp_path, monkeypatch):
    holds = [
        Segment("planche", 0.1, 0.7446, 0.9549),  # 0.6446 would become 0.645 and then 0.65
        Segment("planche", 1.125, 1.75, 0.625),  # exact ties, which JavaScript's toFixed would round up
        Segment("planche", 2.0006, 2.6457, 0.875),  # 0.6451
        Segment("planche", 3.0006, 3.6453, 0.5),  # 0.6447, where the rounded times differ by 0.644
    ]
    expected_values = [
        ("0.10", "0.74", "0.64", "95"),
        ("1.12", "1.75", "0.62", "62"),
        ("2.00", "2.65", "0.65", "88"),
        ("3.00", "3.65", "0.64", "50"),
    ]
    analysis = replace(analyze_file(planche_clip, engine, record=True), segments=holds)
    formatter = create_formatter(engine.bundle)
    pattern = r"(\S+) s to (\S+) s, held (\S+) s  \(confidence (\d+)%"
    assert re.findall(pattern, "\n".join(formatter.format_analysis(analysis))) == expected_values
    json_durations = [record["duration"] for record in formatter.serialize_analysis(analysis)["segments"]]
    assert json_durations == [row[4] for row in text.build_csv_rows(analysis)] == [0.645, 0.625, 0.645, 0.645]

    write_report(analysis, engine, tmp_path / "out.html")
    page.goto((tmp_path / "out.html").as_uri())
    expect(page.locator(".hold b")).to_have_text([f"{duration} s" for _, _, duration, _ in expected_values])
    expect(page.locator(".hold b + small")).to_have_text(
        [f"{start} s to {end} s · {percent}%" for start, end, _, percent in expected_values]
    )
    values = [index / 800 for index in range(4000)]
    assert page.evaluate("values => values.map(value => formatSeconds(value))", values) == [
        f"{x:.2f} s" for x in values
    ]

    captions = []
    monkeypatch.setattr(Canvas, "draw_caption", lambda self, row, caption, colour: captions.append((caption, colour)))
    write_overlay(analysis, engine.bundle, tmp_path / "out.mp4")
    final_captions = [
        caption for caption, _ in groupby(caption for caption, colour in captions if colour == IDLE_COLOUR)
    ]
    assert final_captions == [f"Planche  {duration} s" for _, _, duration, _ in expected_values]
