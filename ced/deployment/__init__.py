"""Using a stored model: predicting, evaluating, and learning further types. Nothing here loads Ray or W&B."""
