"""From run and sweep folders to tables and figures. Nothing here imports torch, Ray or W&B."""
