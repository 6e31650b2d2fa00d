# A search of all six axes on a corpus in MAVEN's format, with trials of a few seconds.
base:
  method: esco-sharpseq
  tasks.groups:  # MAVEN's twelve most frequent types.
    - [Attack, Hostile_encounter, Motion, Social_event]
    - [Catastrophe, Competition, Killing, Conquering]
    - [Causation, Process_start, Process_end, Statement]
  encoder: {name: sentence-transformers/all-MiniLM-L6-v2, layers: [0, 4]}
  head: {width: 128, depth: 1, pooling: mean, standardise: true}
  train: {epochs: 3, batch_size: 256, learning_rate: 5e-3, negative_share: 0.1, early_stopping: false}
  wandb.mode: disabled
max_concurrent: 1
grid:
  separation.margin: {uniform: [-0.3, 0.6]}
  separation.weight: {loguniform: [0.01, 1]}
  sam.rho: {loguniform: [0.01, 0.5]}
  loss.nu: {uniform: [4/5, 40/41]}
  generator.ratio: {int: [2, 20]}
  generator.components: {int: [2, 8]}
