"""Count each player's strokes in a video: python examples/count_strokes.py VIDEO"""

import sys
from collections import Counter

import poseclock

strokes = poseclock.analyze(sys.argv[1], model="table-tennis")
for (track, label), count in sorted(Counter((stroke.track, stroke.label) for stroke in strokes).items()):
    print(f"player {track}: {count} {label}")
