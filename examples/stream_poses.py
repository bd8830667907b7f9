"""Time holds from another pose model's landmarks: python examples/stream_poses.py VIDEO"""

import sys

import poseclock

engine = poseclock.Engine()
# Replace this with your model. Each pose is a time in seconds, and 33 rows of x, y and z in pixels and visibility.
observations = poseclock.analyze_file(sys.argv[1], engine, record=True).looks
poses = [(observation.time_s, observation.pose.landmarks) for observation in observations if observation.pose]

stream = poseclock.Stream(engine)  # one for each person
events = [event for time_s, landmarks in poses for event in stream.push(poseclock.Pose(time_s, landmarks))]
for event in events + stream.close():
    if event.kind == "end":
        print(f"{event.segment.label}: {event.segment.duration:.1f} s")
