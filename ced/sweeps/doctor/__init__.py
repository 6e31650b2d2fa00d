"""`ced doctor`: trying a machine, or each node of a cluster, before a sweep is trusted to it."""
