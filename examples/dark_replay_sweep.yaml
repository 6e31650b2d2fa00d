# That method at two weights, beside a baseline, which has no options and so runs once.
base: dark_replay.yaml
grid:
  method: [dark_replay.py, kt]
  options.weight: [0.03, 0.3]
