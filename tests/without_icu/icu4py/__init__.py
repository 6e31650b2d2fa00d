"""See breakers.py."""
