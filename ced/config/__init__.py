"""The settings of a run: their meaning, the presets, and how files and overrides combine. No torch."""
