# The method in the file beside this one, on the demo corpus.
method: dark_replay.py
options:
  weight: 0.1
wandb:
  mode: offline
