"""Rewinding. A driver imports this package only if it has `rewind_seconds`, or replays."""
