"""One worker process for each camera, and its supervisor."""
