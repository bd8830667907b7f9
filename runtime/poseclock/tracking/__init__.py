"""The tracker: finding people, estimating their poses, and keeping each on their own track."""
