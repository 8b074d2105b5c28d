"""Helpers for the tests of `scenestack dev`."""

import importlib

from edit_table import write_files


class EditedGame:
    """The imported `module` of a source that marks an edit."""

    def __init__(self, project, directory, source):
        self.project, self.directory, self.source = project, directory, source
        write_files(directory, source, is_edited=False)
        importlib.invalidate_caches()
        self.module = importlib.import_module("game")

    def apply_edit(self):
        return self.project.reload_files(write_files(self.directory, self.source, is_edited=True))

    def revert_edit(self):
        return self.project.reload_files(write_files(self.directory, self.source, is_edited=False))
