# SharpSeq's main table on MAVEN. Its EMP row is in esco-main.yaml.
base: ../../configs/maven.yaml
grid:
  method: [finetune, icarl, eeil, bic, kcn, kt, nash-mtl, sharpseq-g-a, sharpseq-g, sharpseq, joint]
  tasks.order: [0, 1, 2, 3, 4]
# The paper's KT lacks ν and the small draw, which its other rows have. This one has both.
include:
  - {method: kt, loss.reweight: true, memory.draw: 2}
