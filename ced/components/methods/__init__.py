"""Presets that have code of their own. They use only what a user's method can use."""
