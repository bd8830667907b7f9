"""Print the holds in a video: python examples/time_holds.py VIDEO"""

import sys

import poseclock

for hold in poseclock.analyze(sys.argv[1], min_hold=1):
    print(f"{hold.label} ({hold.variant}): {hold.duration:.1f} s, from {hold.start:.1f} s")
