"""Losses, memory and generators, and the method that the settings compose from them."""
