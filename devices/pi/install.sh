#!/usr/bin/env bash
# Installs or upgrades the poseclock station on 64-bit Raspberry Pi OS. Run it with sudo, from a clone.
#
#   --network | --local   open the station to the gym's network, or not (it asks the first time)
#   --source SOURCE       picamera, a USB camera's index or an rtsp:// address (the first time only)
#   --kiosk | --no-kiosk  show the TV page on this Pi's own screen at login, or stop doing so
#   --uninstall           remove the program, and keep the config and the holds
set -euo pipefail
umask 022

script_directory=$(cd "$(dirname "$0")" && pwd)
root=${DESTDIR:-} # prepended to every installed path, for testing
prefix=$root/opt/poseclock
config=$root/etc/poseclock/station.toml
data=$root/var/lib/poseclock
unit=$root/etc/systemd/system/poseclock.service
autostart=$root/etc/xdg/autostart/poseclock.desktop
command=$root/usr/local/bin/poseclock
python=/usr/bin/python3 # picamera2 is packaged only for the system's Python

warn() {
    echo "install.sh: $*" >&2
}

fail() {
    warn "$@"
    exit 1
}

listen='' source='' kiosk='' uninstall=''
while [ $# -gt 0 ]; do
    case $1 in
    --network) listen=0.0.0.0 ;;
    --local) listen=127.0.0.1 ;;
    --source) source=${2:?--source needs a value} && shift ;;
    --kiosk) kiosk=yes ;;
    --no-kiosk) kiosk=no ;;
    --uninstall) uninstall=yes ;;
    -h | --help) exec sed -n '2,7s/^# \?//p' "$0" ;;
    *) fail "unknown option $1; see --help" ;;
    esac
    shift
done
[ -n "$root" ] || [ "$(id -u)" = 0 ] || fail "run it with sudo"

if [ -n "$uninstall" ]; then
    [ ! -e "$unit" ] || systemctl disable --now poseclock
    rm -rf "$prefix" "$unit" "$autostart" "$command"
    systemctl daemon-reload
    echo "Removed. The holds are still in $data, and the config in $config."
    exit
fi

[ "$(getconf LONG_BIT)" = 64 ] || fail "this system is 32-bit; poseclock needs 64-bit Raspberry Pi OS"
$python -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))' ||
    fail "poseclock needs Python 3.11 to 3.14, as in Raspberry Pi OS Bookworm and Trixie"
[ -z "$source" ] || [ ! -e "$config" ] || fail "the cameras are already set in $config; change them there"
[[ $source =~ ^(|picamera|[0-9]+|/dev/v.+|.+://.+)$ ]] || [ -f "$source" ] ||
    fail "--source is picamera, a USB camera's index or /dev path, an address with ://, or a video"
# Without LightDM, raspi-config opens a dialog and fails, even when it is non-interactive.
if [ "$kiosk" = yes ] && command -v raspi-config >/dev/null && [ ! -e "$root/etc/init.d/lightdm" ]; then
    fail "--kiosk needs the desktop edition of Raspberry Pi OS; omit it, and open the TV page on another device"
fi
if [ -z "$listen" ] && [ ! -e "$config" ]; then
    answer=''
    read -r -p "Open the station to the gym's network, so that phones can use it? [y/N] " answer || true
    case $answer in [yY]*) listen=0.0.0.0 ;; *) listen=127.0.0.1 ;; esac
fi

echo "Installing system packages..."
packages=(python3-venv python3-numpy)
apt-get update -qq
! apt-cache show python3-picamera2 >/dev/null 2>&1 || packages+=(python3-picamera2)
[ "$kiosk" != yes ] || packages+=(chromium curl)
DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}"
getent passwd poseclock >/dev/null ||
    useradd --system --user-group --groups video --home-dir /var/lib/poseclock --shell /usr/sbin/nologin poseclock

echo "Installing poseclock, which takes a few minutes..."
# A virtual environment is tied to one Python version, which a system upgrade may have replaced.
[ -d "$prefix/venv/lib/$($python -c 'import sys; print("python%d.%d" % sys.version_info[:2])')" ] || rm -rf "$prefix/venv"
$python -m venv --system-site-packages "$prefix/venv"
# picamera2 is built against the system's NumPy, so pip must neither replace nor shadow it.
numpy=$($python -I -c 'import numpy; print(numpy.__version__)')
"$prefix/venv/bin/python" -m pip install --quiet --no-cache-dir --prefer-binary "$script_directory/../..[station]" "numpy==$numpy"
echo "Fetching the pose models..."
POSECLOCK_CACHE=$prefix/cache "$prefix/venv/bin/python" -I -c 'import poseclock; poseclock.Engine().load_backend()'

install -D -m 755 /dev/stdin "$command" <<EOF
#!/bin/sh
export POSECLOCK_CACHE="\${POSECLOCK_CACHE:-$prefix/cache}" POSECLOCK_CONFIG="\${POSECLOCK_CONFIG:-$config}"
exec "$prefix/venv/bin/poseclock" "\$@"
EOF

if [ ! -e "$config" ]; then
    has_picamera='import picamera2, sys; sys.exit(not any("usb" not in camera["Id"] for camera in picamera2.Picamera2.global_camera_info()))'
    [ -n "$source" ] || source=$($python -I -c "$has_picamera" 2>/dev/null && echo picamera || echo 0)
    if [ -f "$source" ]; then # ProtectHome hides home directories from the service
        install -D -m 644 "$source" "${config%/*}/trial-video"
        source=${config%/*}/trial-video
    fi
    source=${source//\\/\\\\}
    install -D -m 640 /dev/stdin "$config" <<EOF
# After a change here, run: sudo systemctl restart poseclock
format = 1
name = "poseclock"
listen = "$listen"
port = 8080
data = "$data"

[[cameras]]
name = "Camera"
source = "${source//\"/\\\"}"
EOF
elif [ -n "$listen" ]; then
    sed -i -e "1i listen = \"$listen\"" -e '/^[[:space:]]*listen[[:space:]]*=/Id' "$config"
fi
chgrp poseclock "$config"
install -d -m 700 "$data"
chown poseclock: "$data"
links=$(cd / && runuser -u poseclock -- "$command" serve --links) # this also validates the config

if [ "$kiosk" = yes ] || { [ -z "$kiosk" ] && [ -e "$autostart" ]; }; then
    install -m 755 "$script_directory/kiosk.sh" "$prefix/kiosk.sh"
    port=$("$prefix/venv/bin/python" -I -c '
import pathlib, sys
from poseclock_devices.station.config import read_config
print(read_config(pathlib.Path(sys.argv[1]), {}).port)' "$config")
    install -D -m 644 /dev/stdin "$autostart" <<EOF
[Desktop Entry]
Type=Application
Name=poseclock
Exec=$prefix/kiosk.sh http://127.0.0.1:$port/
EOF
    if [ "$kiosk" = yes ] && command -v raspi-config >/dev/null; then
        raspi-config nonint do_boot_behaviour B4 || warn "could not enable desktop autologin; set it in raspi-config"
        raspi-config nonint do_blanking 1 || warn "could not disable screen blanking; set it in raspi-config"
        echo "Restart the Pi to see the TV page."
    fi
else
    rm -f "$autostart"
fi

install -D -m 644 "$script_directory/poseclock.service" "$unit"
systemctl daemon-reload
systemctl enable --quiet poseclock
systemctl restart poseclock || fail "the station did not start; see: journalctl -u poseclock"
printf '\nThe station is running. Keep the owner'\''s link to yourself.\n%s\nCheck it with: sudo poseclock doctor\n' "$links"
[[ $links != *//127.0.0.1:* ]] || echo "To let phones in, run this again with --network."
