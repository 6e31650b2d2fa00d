"""Answers to a classifier that leans towards the newest types: `rebalance.kind`."""
