# A short sweep of all six axes on a corpus in MAVEN's format. Give it data.path=FOLDER.
base:
  method: esco-sharpseq
  tasks.groups: maven
  encoder.name: bert-base-cased
  head.width: 256
  train: {epochs: 2, batch_size: 512, learning_rate: 1e-3}
  wandb.mode: offline
samples: 8
grid:
  separation.margin: [-0.1, 0.3]
  separation.weight: [0.01, 0.1]
  sam.rho: [0.05, 0.2]
  loss.nu: [4/5, 10/11]
  generator.ratio: [2, 10]
  generator.components: [2, 4]
