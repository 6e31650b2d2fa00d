# How many exemplars does replay need? Three sizes and a baseline, each in two task orders.
base:
  method: kt
  train.epochs: 6
  wandb.mode: offline
grid:
  memory.size: [2, 5, 20]
  tasks.order: [0, 1]
include:
  - {method: finetune}
