# HANet (Wang et al., LREC-COLING 2024). The code is in methods/hanet.py.

hanet:
  code: Hanet
  encoder.tuning: full
  head.depth: 1
  head.pooling: mean
  loss.distillation: plain
  loss.replay_temperature: 1
  memory.size: 1
  memory.selection: own
  train.epochs: 30
  train.early_stopping: false
  train.keep_optimizer: false
  train.batch_size: 64
  train.learning_rate: 2.0e-5
  options.augmentation: 6.0  # The weight of the loss on noisy exemplars.
  options.contrast: 1.0  # The weight of the two contrastive losses.
  options.copies: 5  # The shuffled copies of each sentence.
