# Races retain's training length and dropout on your corpus. Give it data.path=FOLDER.
base:
  method: retain
  encoder.name: bert-base-cased
scheduler: asha
asha: {finalists: 2}
grid:
  train.min_steps: [300, 600]
  head.input_dropout: [0.3, 0.5]
