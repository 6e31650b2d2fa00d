# Does generated replay add to SharpSeq-G?
base: sizes/frozen.yaml
grid:
  method: [sharpseq-g, sharpseq]
  generator.ratio: [2]
  tasks.order: [0, 1, 2, 3, 4]
