# All six axes on the demo corpus: 64 trials, kept small enough for two CPU cores.
base:
  method: esco-sharpseq
  head.width: 128
  train.epochs: 3
  train.batch_size: 256
  train.learning_rate: 5e-3
  wandb.mode: offline
grid:
  separation.margin: [-0.1, 0.5]
  separation.weight: [0.1, 1]
  sam.rho: [0.05, 0.5]
  loss.nu: [4/5, 20/21]
  generator.ratio: [2, 10]
  generator.components: [2, 4]
