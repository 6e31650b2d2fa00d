# In neither paper: KT and SharpSeq on MAVEN, with and without the weight on events that SharpSeq adds.
base: ../../configs/maven.yaml
grid:
  method: [kt, sharpseq]
  loss.reweight: [false, true]
  tasks.order: [0, 1, 2, 3, 4]
