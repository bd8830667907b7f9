"""Run the pipeline and time it."""
