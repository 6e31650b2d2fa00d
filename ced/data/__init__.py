"""Corpora: readers into one record type, candidate spans and task streams. No torch."""
