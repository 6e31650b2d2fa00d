# retain, with adapters that the first task trains in the encoder. Give it data.path=FOLDER.
# It is more accurate than plain retain on PHEE, and much slower: see docs/results.md.
method: retain
encoder:
  tuning: lora
  tuned_tasks: first
  learning_rate: 1.0e-3
train:
  epochs: 3
  min_steps: 300
  batch_size: 96
