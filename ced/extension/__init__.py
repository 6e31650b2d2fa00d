"""What a method is written against, be it built in or a user's own. This is public, and imports no torch."""
