"""The segmenter: from one person's observations to the events of their holds or strokes."""
