"""Fireflies: a small, complete example game. Start at `game.py`."""
