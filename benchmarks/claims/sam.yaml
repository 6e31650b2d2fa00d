# Does SAM add to Nash-MTL?
base: sizes/frozen.yaml
grid:
  method: [nash-mtl, sharpseq-g]
  tasks.order: [0, 1, 2, 3, 4]
