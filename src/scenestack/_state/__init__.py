"""What scenestack knows about a game's values. It knows no stack and no file."""
