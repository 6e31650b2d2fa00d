# Does SharpSeq beat a KT that has the same ν?
base: sizes/frozen.yaml
grid:
  method: [kt, sharpseq]
  loss.reweight: [true]
  generator.ratio: [2]
  tasks.order: [0, 1, 2, 3, 4]
