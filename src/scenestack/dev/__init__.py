"""`scenestack dev`: hot reload, the error screen and the time controls. It has no public names."""
