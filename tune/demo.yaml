# All six axes on the demo corpus: 64 settings race through three orders, beside two baselines.
# It is small enough for two CPU cores.
base:
  method: esco-sharpseq
  head.width: 128
  train.epochs: 3
  train.batch_size: 256
  train.learning_rate: 5e-3
  wandb.mode: offline
scheduler: asha
asha: {reduction: 4}  # This cuts harder than the default, to keep the demo short.
grid:
  separation.margin: [-0.1, 0.5]
  separation.weight: [0.1, 1]
  sam.rho: [0.02, 0.05]
  loss.nu: [4/5, 20/21]
  generator.ratio: [2, 10]
  generator.components: [2, 4]
  tasks.order: [0, 1, 2]
include:  # These learn more slowly, so they get more epochs.
  - {method: finetune, train.epochs: 12}
  - {method: joint, train.epochs: 12}
names:
  ESCO + SharpSeq: {method: esco-sharpseq}
  Fine-tuning: {method: finetune}
  Joint training: {method: joint}
