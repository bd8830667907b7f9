"""`poseclock package`. The tests inspect the native projects, but do not compile them."""

import gzip
import json
import os
import plistlib
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from pbxproj import XcodeProject
from PIL import Image

from phone_support import analyze_clip, load_runtime, open_phone_page, parse_segments, serve_directory
from poseclock import analyze
from poseclock_devices.package.node import MOBILE_SOURCE_DIRECTORY, build_app
from support import ROOT, assert_holds, find_program, run, skip_or_fail

APP_NAME = '@Jo\'s "Gym" <&> 100% é\\'
ANDROID_NAMESPACE = "{http://schemas.android.com/apk/res/android}"


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def assert_synced(project, platform, public, app_id):
    sync_command = [find_program("node"), "node_modules/@capacitor/cli/bin/capacitor", "sync", platform]
    before = read_files(project / platform)
    subprocess.run(sync_command, cwd=project, check=True, capture_output=True)
    assert read_files(project / platform) == before
    assert read_files(project / "www").items() <= read_files(project / public).items()
    config = json.loads((project / public).with_name("capacitor.config.json").read_text())
    assert (config["appName"], config["appId"]) == (APP_NAME, app_id)
    assert not [path for path, content in before.items() if b".poseclock-draft" in content]


def run_failing_package(*arguments, **options):
    process = run("package", *arguments, **options)
    assert (process.returncode, process.stdout, process.stderr.count("\n")) == (1, "", 1), process.stderr
    return process.stderr


def test_the_android_project_has_the_name_id_icon_and_permissions(site, tmp_path):
    icon = Image.new("RGBA", (256, 256))
    icon.paste((255, 0, 0, 255), (64, 64, 192, 192))
    icon.save(tmp_path / "icon.png")
    options = ("--name", APP_NAME, "--id", "org.example.holds", "--icon", "icon.png")
    process = run("package", "android", "-o", "my app", *options, cwd=tmp_path)
    assert process.stdout == "cd 'my app'/android && ./gradlew assembleDebug\n", process.stderr
    project, main = tmp_path / "my app", tmp_path / "my app/android/app/src/main"
    assert os.access(project / "android/gradlew", os.X_OK)
    manifest = ElementTree.parse(main / "AndroidManifest.xml")
    assert "android.permission.CAMERA" in [
        element.get(f"{ANDROID_NAMESPACE}name") for element in manifest.iter("uses-permission")
    ]
    assert manifest.find("application").get(f"{ANDROID_NAMESPACE}allowBackup") == "false"
    strings = {
        element.get("name"): element.text for element in ElementTree.parse(main / "res/values/strings.xml").getroot()
    }
    assert strings["app_name"] == strings["title_activity_main"] == r'''"\@Jo\'s \"Gym\" <&> 100% é\\"'''
    assert 'applicationId "org.example.holds"' in (project / "android/app/build.gradle").read_text()
    assert "package org.example.holds;" in (main / "java/org/example/holds/MainActivity.java").read_text()
    plugins = re.findall(r"new File\('(.+)'\)", (project / "android/capacitor.settings.gradle").read_text())
    assert [(project / "android" / directory / "build.gradle").is_file() for directory in plugins] == [True] * 5
    for path in main.glob("res/*/*.png"):
        image = Image.open(path).convert("RGB")
        assert image.getpixel((image.width // 2, image.height // 2)) == (255, 0, 0)
        assert image.getpixel((image.width // 2, 2)) == (11, 15, 20)
    assert Image.open(main / "res/mipmap-xxxhdpi/ic_launcher.png").size == (192, 192)
    error_page = json.loads((main / "assets/capacitor.config.json").read_text())["server"]["errorPath"]
    assert "Android System WebView" in (main / "assets/public" / error_page).read_text()
    assert_synced(project, "android", "android/app/src/main/assets/public", "org.example.holds")

    (project / "android/local.properties").write_text("sdk.dir=/sdk")
    assert "local.properties: is not part of a package" in run_failing_package("android", "-o", project)
    assert run("package", "web", "-o", project / "www").returncode == 0


def test_the_ios_project_has_the_name_id_icon_and_privacy_manifest(site, tmp_path):
    process = run("package", "ios", "-o", tmp_path, "--name", APP_NAME, "--id", "org.my-gym.holds")
    assert "xcodebuild -scheme App" in process.stdout, process.stderr
    app = tmp_path / "ios/App/App"
    info = plistlib.loads((app / "Info.plist").read_bytes())
    assert (info["CFBundleDisplayName"], "camera" in info["NSCameraUsageDescription"]) == (APP_NAME, True)
    assert plistlib.loads((app / "PrivacyInfo.xcprivacy").read_bytes())["NSPrivacyTracking"] is False
    project = XcodeProject.load(app.with_name("App.xcodeproj") / "project.pbxproj")
    (resources,) = project.objects.get_objects_in_section("PBXResourcesBuildPhase")
    shipped = {project.objects[project.objects[key].fileRef]["path"] for key in resources.files}
    assert {"PrivacyInfo.xcprivacy", "Assets.xcassets", "public"} <= shipped
    for configuration in project.objects.get_configurations_on_targets("App"):
        settings = configuration.buildSettings
        assert (settings.PRODUCT_BUNDLE_IDENTIFIER, settings.IPHONEOS_DEPLOYMENT_TARGET) == (
            "org.my-gym.holds",
            "16.4",
        )
    plugins = re.findall(r'path: "(.+)"', (app.with_name("CapApp-SPM") / "Package.swift").read_text())
    assert [(app / directory / "Package.swift").is_file() for directory in plugins] == [True] * 4
    icon = Image.open(next(app.glob("Assets.xcassets/AppIcon.appiconset/*.png")))
    assert (icon.size, icon.mode) == ((1024, 1024), "RGB")
    assert_synced(tmp_path, "ios", "ios/App/App/public", "org.my-gym.holds")
    assert "contains an ios project" in run_failing_package("web", "-o", tmp_path)


def test_the_site_is_small_and_has_its_licences(site):
    scripts = ("app.js", "service-worker.js", "poseclock/index.js", "poseclock/worker.js")
    assert sum(len(gzip.compress((site / name).read_bytes())) for name in scripts) < 100_000
    licences = (site / "poseclock/LICENSES.txt").read_text()
    for phrase in ("BlazePose", "@litertjs/core", "Mozilla Public License", "TERMS AND CONDITIONS FOR USE"):
        assert phrase in licences
    assert not [path for path, content in read_files(site).items() if str(ROOT).encode() in content]
    assert '"resolved"' not in (MOBILE_SOURCE_DIRECTORY / "package-lock.json").read_text()


def test_the_runtime_installs_with_npm_and_has_types(site, tmp_path):
    if not (tsc := MOBILE_SOURCE_DIRECTORY / "node_modules/.bin/tsc").exists():
        skip_or_fail("devices/mobile/node_modules, which `make test` sets up where there is npm")
    (tmp_path / "package.json").write_text('{"type": "module"}')
    install = [find_program("npm"), "install", "--offline", "--install-links", site / "poseclock"]
    subprocess.run(install, cwd=tmp_path, check=True, capture_output=True)
    (tmp_path / "use.ts").write_text("""import { PoseClock, type Segment } from "poseclock";
        const holds: Segment[] = (await (await PoseClock.load("/poseclock")).analyze(new Blob())).segments;
        const wrong: string = holds[0].duration;""")
    command = [tsc, "--noEmit", "--strict", "--module", "nodenext", "use.ts"]
    errors = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout.splitlines()
    assert [line.partition(": error ")[2][:6] for line in errors] == ["TS2322"]


def test_a_format_1_bundle_is_packaged_and_matches_python(site, planche_clip, tmp_path):
    bundle = ROOT / "tests/released/bundle-1.poseclock"
    assert run("package", "web", "-o", tmp_path, "--model", bundle).returncode == 0
    assert str(ROOT) not in (tmp_path / "bench.json").read_text()
    with serve_directory(tmp_path) as server, open_phone_page() as page:
        load_runtime(page, server.url)
        assert_holds(parse_segments(analyze_clip(page, planche_clip)), analyze(planche_clip, model=bundle), 0.1)


def test_a_directory_with_foreign_or_modified_files_is_not_replaced(site, tmp_path):
    output_directory = shutil.copytree(site, tmp_path / "out")
    (output_directory / ".git").mkdir()
    (output_directory / ".git/HEAD").write_text("mine")
    assert (run("package", "web", "-o", output_directory).returncode, (output_directory / ".git/HEAD").read_text()) == (
        0,
        "mine",
    )
    for name, cause in (("poseclock/notes.txt", "is not part of a package"), ("index.html", "has been changed")):
        (output_directory / name).write_text("mine")
        before = read_files(output_directory)
        assert f"{name}: {cause}" in run_failing_package("web", "-o", output_directory)
        assert read_files(output_directory) == before
    assert "is not a folder" in run_failing_package("web", "-o", output_directory / "index.html")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("android", "--id", "my-app"), "com.mygym.holds"),
        (("android", "--id", "com.new.app"), "a Java keyword"),
        (("ios", "--id", "com.my_gym.app"), "com.mygym.holds"),
        (("ios", "--name", "$(HOME)"), "build setting"),
        (("web", "--name", "a\nb"), "one line"),
        (("web", "--icon", ROOT / "docs/report.png"), "must be square"),
        (("web", "--model", "nothing.poseclock"), "neither a bundle file"),
    ],
)
def test_bad_options_write_nothing(site, tmp_path, arguments, cause):
    assert cause in run_failing_package(*arguments, "-o", tmp_path / "out")
    assert not [*tmp_path.iterdir()]


def test_a_corrupt_cached_build_is_rebuilt(tmp_path, monkeypatch):
    find_program("npm")
    expected = read_files(cached := build_app(print))
    monkeypatch.setenv("POSECLOCK_CACHE", str(tmp_path))
    copy = shutil.copytree(cached, tmp_path / cached.name)
    assert build_app(pytest.fail) == copy
    (copy / "poseclock/worker.js").write_text("cut o")
    assert read_files(build_app(print)) == expected
    assert len([*tmp_path.iterdir()]) == 1


def test_a_missing_node_is_reported_in_one_line(tmp_path):
    assert "node was not found" in run_failing_package(
        "web", "-o", tmp_path / "out", env={**os.environ, "PATH": str(tmp_path)}
    )


def test_an_npm_failure_is_reported_in_one_line_and_leaves_no_output(site, tmp_path):
    offline = {**os.environ, "npm_config_offline": "true", "npm_config_cache": str(tmp_path / "cache")}
    process = run("package", "android", "-o", tmp_path / "out", env=offline)
    assert (process.returncode, (tmp_path / "out").exists()) == (1, False)
    assert process.stderr.splitlines()[-1].startswith("poseclock: `npm install` failed: npm error code ENOTCACHED")
