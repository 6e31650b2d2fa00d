# Is SAM better on the new data's objectives than on all four?
base: sizes/frozen.yaml
grid:
  method: [sharpseq-g, sharpseq-g-a]
  tasks.order: [0, 1, 2, 3, 4]
