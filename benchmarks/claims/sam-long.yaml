# Does SAM add to Nash-MTL when a task has four times the epochs?
base: sizes/frozen.yaml
grid:
  method: [nash-mtl]
  sam.mode: [none, shared]
  sam.rho: [0.2]
  train.epochs: [16]
  tasks.order: [0, 1, 2]
names:
  With SAM: {sam.mode: shared}
  Without SAM: {sam.mode: none}
