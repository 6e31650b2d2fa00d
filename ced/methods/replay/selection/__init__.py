"""How exemplars are chosen: `memory.selection`."""
