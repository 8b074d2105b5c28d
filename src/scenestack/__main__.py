from scenestack.cli import command

raise SystemExit(command())
