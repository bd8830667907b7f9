"""The pose-only model of racket strokes."""
