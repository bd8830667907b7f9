"""Live sources: cameras, network streams, and files played in real time."""
