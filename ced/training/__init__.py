"""The one training loop, with its checkpoints, scores and tracking."""
