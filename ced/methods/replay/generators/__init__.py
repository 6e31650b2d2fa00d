"""Models of old types whose samples are replayed: `generator.kind`."""
