"""The settings of a run as plain data: their schema, the presets, and how files and overrides combine."""
