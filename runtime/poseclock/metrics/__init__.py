"""Measurements of finished holds and strokes, and of the framing."""
