"""Wrap the site in a Capacitor project. Capacitor generates its template, and this module customizes it."""

import json
import plistlib
import re
from pathlib import Path
from xml.etree import ElementTree

from poseclock_devices.package.identity import BACKGROUND_HEX, Identity, read_image
from poseclock_devices.package.node import MOBILE_SOURCE_DIRECTORY, NPM_FLAGS, run_command
from poseclock_devices.package.site import OUTDATED_PAGE

SITE_DIRECTORY = "www"

_CAPACITOR_CLI = "node_modules/@capacitor/cli/bin/capacitor"
_ANDROID_NAMESPACE = "http://schemas.android.com/apk/res/android"
_MIN_CHROME_VERSION, _MIN_IOS_VERSION = (
    108,
    "16.4",
)  # the first versions with WebAssembly SIMD, WebCodecs and OffscreenCanvas
_ANDROID_CONFIG = {
    "android": {"adjustMarginsForEdgeToEdge": "auto", "minWebViewVersion": _MIN_CHROME_VERSION},
    "server": {"errorPath": OUTDATED_PAGE},  # without it, a web view below the minimum is only logged
}
_ADAPTIVE_ICON_SCALE = 72 / 108  # the visible fraction of an adaptive icon's layer
_SPLASH_ICON_SCALE = 0.25


def write_project(directory: Path, platform: str, identity: Identity) -> None:
    unused_package = {"android": "@capacitor/ios", "ios": "@capacitor/android"}[platform]
    pinned = json.loads((MOBILE_SOURCE_DIRECTORY / "package.json").read_text("utf-8"))["dependencies"]
    dependencies = {
        name: version for name, version in pinned.items() if name.startswith("@capacitor") and name != unused_package
    }
    _write_json(
        directory / "package.json", {"name": identity.id.lower(), "private": True, "dependencies": dependencies}
    )
    (directory / ".gitignore").write_text("node_modules/\n")
    run_command(directory, "npm", "install", "--omit-lockfile-registry-resolved", *NPM_FLAGS)

    # Capacitor inserts the name into its template unescaped, and rejects the hyphens that Apple allows in an id.
    # It therefore gets placeholders, and the real name and id are written afterwards.
    config = {
        "appId": identity.id.replace("-", ""),
        "appName": "App",
        "webDir": SITE_DIRECTORY,
        "backgroundColor": BACKGROUND_HEX,
        **(_ANDROID_CONFIG if platform == "android" else {}),
    }
    _write_json(directory / "capacitor.config.json", config)
    if platform == "android":
        run_command(directory, "node", _CAPACITOR_CLI, "add", "android")
        _configure_android(directory / "android/app/src/main", identity)
    else:
        # Version 7.6 writes the project, and then fails because there is no Podfile. `sync` completes it.
        run_command(directory, "node", _CAPACITOR_CLI, "add", "ios", "--packagemanager", "SPM", check=False)
        _configure_ios(directory / "ios/App", identity)
    _write_json(directory / "capacitor.config.json", config | {"appId": identity.id, "appName": identity.name})
    run_command(directory, "node", _CAPACITOR_CLI, "sync", platform)


def _configure_android(source_directory: Path, identity: Identity) -> None:
    ElementTree.register_namespace("android", _ANDROID_NAMESPACE)
    name, manifest = f"{{{_ANDROID_NAMESPACE}}}name", ElementTree.parse(source_directory / "AndroidManifest.xml")
    ElementTree.SubElement(manifest.getroot(), "uses-permission", {name: "android.permission.CAMERA"})
    camera_feature = {name: "android.hardware.camera", f"{{{_ANDROID_NAMESPACE}}}required": "false"}
    ElementTree.SubElement(manifest.getroot(), "uses-feature", camera_feature)
    for application in manifest.iter("application"):
        application.set(f"{{{_ANDROID_NAMESPACE}}}allowBackup", "false")  # otherwise Android uploads the history
    ElementTree.indent(manifest, "    ")
    manifest.write(source_directory / "AndroidManifest.xml", "utf-8", xml_declaration=True)

    text = re.sub(r"""[\\'"@?]""", r"\\\g<0>", identity.name)
    _set_resource_values(
        source_directory / "res/values/strings.xml", {"app_name": f'"{text}"', "title_activity_main": f'"{text}"'}
    )
    _set_resource_values(
        source_directory / "res/values/ic_launcher_background.xml", {"ic_launcher_background": BACKGROUND_HEX}
    )
    for path in source_directory.glob("res/*/*.png"):
        scale = {"splash": _SPLASH_ICON_SCALE, "ic_launcher_foreground": _ADAPTIVE_ICON_SCALE}.get(path.stem, 1)
        identity.write_icon(path, read_image(path).size_wh, scale, is_round=path.stem == "ic_launcher_round")


def _set_resource_values(path: Path, values: dict[str, str]) -> None:
    resources = ElementTree.parse(path)
    for element in resources.getroot():
        if text := values.get(element.attrib["name"]):
            element.text = text
            if "%" in text:
                element.set("formatted", "false")
    resources.write(path, "utf-8", xml_declaration=True)


def _configure_ios(project: Path, identity: Identity) -> None:
    info_file = project / "App/Info.plist"
    settings = {
        "CFBundleDisplayName": identity.name,
        "NSCameraUsageDescription": "The camera sees your holds to time them. No picture is kept or sent.",
        "NSMicrophoneUsageDescription": "Only a video that you record from the picker has sound.",
        "UIUserInterfaceStyle": "Dark",
    }
    info_file.write_bytes(plistlib.dumps(plistlib.loads(info_file.read_bytes()) | settings))

    # The App Store requires a reason for reading file timestamps, which the plug-in that saves exports does.
    reason = {
        "NSPrivacyAccessedAPIType": "NSPrivacyAccessedAPICategoryFileTimestamp",
        "NSPrivacyAccessedAPITypeReasons": ["C617.1"],
    }
    privacy = {"NSPrivacyTracking": False, "NSPrivacyCollectedDataTypes": [], "NSPrivacyAccessedAPITypes": [reason]}
    (project / "App/PrivacyInfo.xcprivacy").write_bytes(plistlib.dumps(privacy))

    project_file = project / "App.xcodeproj/project.pbxproj"
    text = re.sub(r"(?<=IPHONEOS_DEPLOYMENT_TARGET = )[\d.]+", _MIN_IOS_VERSION, project_file.read_text("utf-8"))
    text = re.sub(r"(?<=PRODUCT_BUNDLE_IDENTIFIER = )[^;]+", f'"{identity.id}"', text)
    project_file.write_text(re.sub(r"(?m)^.*Assets\.xcassets.*\n", _add_privacy_entry, text), "utf-8")
    for path in project.glob("App/Assets.xcassets/*/*.png"):
        identity.write_icon(
            path, read_image(path).size_wh, _SPLASH_ICON_SCALE / 2 if path.stem.startswith("splash") else 1
        )


def _add_privacy_entry(line: re.Match[str]) -> str:
    """Return the asset catalogue's `line`, followed by a copy for the privacy manifest with new object ids.

    An Xcode project lists each resource on four lines, so each of the catalogue's four is copied.
    """
    entry = line[0].replace("Assets.xcassets", "PrivacyInfo.xcprivacy").replace("folder.assetcatalog", "text.xml")
    return line[0] + re.sub(r"\b[0-9A-F]{24}\b", lambda key: key[0][::-1], entry)


def _write_json(path: Path, content: object) -> None:
    path.write_text(json.dumps(content, indent=2) + "\n")
