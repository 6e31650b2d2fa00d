"""Changing a stored model: teaching it from new labels, and editing its types."""
