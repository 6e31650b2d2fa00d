# Races retain's training length and its share of negatives on your corpus. Give it data.path=FOLDER.
base:
  method: retain
  encoder.name: bert-base-cased
scheduler: asha
asha: {finalists: 2}
grid:
  train.min_steps: [300, 600]
  train.negative_share: [0.25, 0.5]
