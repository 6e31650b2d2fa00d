"""Sweeps. `runner` joins these steps:

spec (the sweep file) -> space and search (its trials) -> scheduler (jobs) -> cluster (Ray Tune runs them)
-> storage (the folder or bucket) -> status and analysis (what has run, and what is best)
"""
