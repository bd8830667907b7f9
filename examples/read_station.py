"""Print the newest holds of a station on this machine: python examples/read_station.py http://127.0.0.1:8080"""

import json
import sys
from urllib.request import urlopen

with urlopen(f"{sys.argv[1]}/api/holds", timeout=10) as response:
    for hold in json.load(response):
        print(f"{hold['athlete'] or 'unclaimed'}: {hold['label']}, {hold['duration']:.1f} s")
