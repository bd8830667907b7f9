"""Push your own frames and print each finished hold: python examples/stream_frames.py VIDEO"""

import sys

import av

import poseclock


def print_finished_holds(events: list[poseclock.Event]) -> None:
    for event in events:
        if event.kind == "end":
            print(f"{event.segment.label}: {event.segment.duration:.1f} s")


stream = poseclock.Stream(live=True)
with av.open(sys.argv[1]) as container:
    for frame in container.decode(video=0):  # replace this with your camera
        print_finished_holds(stream.push(poseclock.Frame.from_rgb(frame.time, frame.to_ndarray(format="rgb24"))))
print_finished_holds(stream.close())
