# In neither paper: KT and SharpSeq on ACE 2005, with and without the weight on events that SharpSeq adds.
base: ../../configs/ace05.yaml
grid:
  method: [kt, sharpseq]
  loss.reweight: [false, true]
  tasks.order: [0, 1, 2, 3, 4]
