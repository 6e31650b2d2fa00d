# A search of all six axes on MAVEN: 24 settings race through the five published orders, beside three baselines.
# The ranges span the values of six-axes.yaml, and reach further where the papers give no grid.
base: ../../configs/maven.yaml
search: tpe
samples: 24
scheduler: asha
grid:
  method: [esco-sharpseq]
  separation.margin: {uniform: [-0.3, 0.6]}
  separation.weight: {loguniform: [0.01, 1]}
  sam.rho: {loguniform: [0.01, 0.5]}
  loss.nu: {uniform: [4/5, 40/41]}
  generator.ratio: {int: [2, 20]}
  generator.components: {int: [2, 8]}
  tasks.order: [0, 1, 2, 3, 4]
include:
  - {method: finetune}
  - {method: sharpseq}
  - {method: joint}
