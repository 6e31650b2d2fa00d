# The preset, and one change from it at a time.
base: base.yaml
one_at_a_time: true
grid:
  memory.size: [20, 0]
  loss.distillation: [background, none]
  encoder.layers: [[0, 2/3], 1/3, -1]
  memory.draw: [frequency, 2]
  generator.kind: [gmm, none]
  generator.mix: [even, by_ratio]
  generator.components: [4, 8]
  head.standardise: [true, false]
  head.input_dropout: [0.3, 0]
  head.depth: [1, 2]
  head.pooling: [mean, join]
  train.rate_schedule: [one_cycle, constant]
  train.negative_share: [0.25, 1]
  train.early_stopping: [false, true]
  train.epochs: [6, 12]
  train.min_steps: [600, 0]
