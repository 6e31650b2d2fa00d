# Do the number of exemplars and the weight decay matter to replay? Twelve settings race in two orders.
base:
  method: kt
  train.epochs: 3
  train.learning_rate: 5e-3
  wandb.mode: disabled
samples: 12
scheduler: asha
grid:
  memory.size: {int: [1, 20]}
  train.weight_decay: {loguniform: [0.001, 0.1]}
  tasks.order: [0, 1]
include:
  - {method: finetune}
