# Does SharpSeq beat KT?
base: sizes/frozen.yaml
grid:
  method: [kt, sharpseq]
  generator.ratio: [2]
  tasks.order: [0, 1, 2, 3, 4]
