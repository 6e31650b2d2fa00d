# Does SharpSeq beat KT, also a KT with its ν, and does each of its parts help?
base: sizes/frozen.yaml
grid:
  method: [sharpseq]
  generator.ratio: [2]
  tasks.order: [0, 1, 2, 3, 4]
include:
  - {method: kt}
  - {method: kt, loss.reweight: true}
  - {method: nash-mtl}
  - {method: sharpseq-g-a}
  - {method: sharpseq-g}
  - {method: sharpseq, sam.mode: shared, sam.rho: 0.2, generator.mix: even}
names:
  KT: {method: kt, loss.reweight: false}
  KT with ν: {method: kt, loss.reweight: true}
  Nash-MTL: {method: nash-mtl}
  SharpSeq-G-A: {method: sharpseq-g-a}
  SharpSeq-G: {method: sharpseq-g}
  SharpSeq: {method: sharpseq, sam.mode: per_objective}
  SharpSeq in its code's form: {method: sharpseq, sam.mode: shared}
