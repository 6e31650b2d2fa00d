# This project's own method. The code is in methods/retain/.

retain:
  encoder.layers: [0, 2/3]
  head.depth: 1
  head.pooling: mean
  head.input_dropout: 0.3
  head.standardise: true
  train.epochs: 6
  train.min_steps: 600
  train.early_stopping: false
  train.batch_size: 512
  train.negative_share: 0.25
  train.learning_rate: 1.5e-3
  train.rate_schedule: one_cycle
  train.weight_decay: 0.1
  train.keep_optimizer: false
  loss.distillation: background
  memory.size: 20
  memory.draw: frequency
  generator.kind: gmm
  generator.mix: even
  background.size: 8192
