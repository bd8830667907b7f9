#!/bin/sh
# Shows the TV page full screen, and restarts the browser whenever it exits. The desktop runs this at login.
url=$1
browser=$(command -v chromium || command -v chromium-browser)
while :; do
    until curl --silent --output /dev/null "$url"; do sleep 1; done
    "$browser" --kiosk --incognito --no-first-run --noerrdialogs --password-store=basic \
        --disable-background-networking --autoplay-policy=no-user-gesture-required "$url"
    sleep 2
done
