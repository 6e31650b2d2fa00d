"""Using a stored model: predicting, updating, exporting and serving. Nothing here loads Ray or W&B."""
