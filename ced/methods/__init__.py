"""The methods. A paper's file has its idea and its losses, and `config/presets/` has its settings.

`sharpseq.py`, `esco.py`, `kt.py`, `ledot.py` and `hanet.py` are one paper each. The other baselines are in
`baselines.py` and `rebalancing.py`, and this project's own method is in `retain/`. `composed.py` puts a
task's training together from the parts that the settings choose in `registry.py`.
"""
