"""The output formats: text, JSON, CSV, annotated video and HTML."""
