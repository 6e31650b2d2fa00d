"""What is replayed of the old types: stored exemplars, and features drawn from generators."""
