# All six axes on ACE 2005: 32 sampled settings, which race through the five published orders.
# ν, the generation ratio, the components and the epochs take SharpSeq's own grids. Neither paper has one
# for the margin, λ or ρ, nor this combination of their methods.
base: ../../configs/ace05.yaml
samples: 32
scheduler: asha
grid:
  method: [esco-sharpseq]
  separation.margin: [-0.3, -0.1, 0.1, 0.3, 0.6]
  separation.weight: [0.01, 0.1, 1]
  sam.rho: [0.02, 0.05, 0.1]
  loss.nu: [4/5, 10/11, 20/21, 30/31, 40/41]
  generator.ratio: [2, 5, 10, 20]
  generator.components: [2, 4, 6, 8]
  train.epochs: [15, 30]
  tasks.order: [0, 1, 2, 3, 4]
