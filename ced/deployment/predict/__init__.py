"""From text to events, with a stored model or an export."""
