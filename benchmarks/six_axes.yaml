# All six axes at a size that two cores can run, on a corpus in MAVEN's format. Give it data.path=FOLDER.
base:
  method: esco-sharpseq
  tasks.groups: maven
  encoder: {name: sentence-transformers/all-MiniLM-L6-v2, layers: [0, 4]}
  head: {width: 128, depth: 1}
  train: {epochs: 3, batch_size: 512, learning_rate: 5e-3, negative_share: 0.1}
  wandb.mode: disabled
samples: 64
scheduler: asha
grid:
  separation.margin: {uniform: [-0.3, 0.6]}
  separation.weight: {loguniform: [0.01, 1]}
  sam.rho: {loguniform: [0.01, 0.5]}
  loss.nu: {uniform: [4/5, 40/41]}
  generator.ratio: {int: [2, 20]}
  generator.components: {int: [2, 8]}
  tasks.order: [0, 1, 2, 3, 4]
