# SharpSeq (Le et al., NAACL 2024) and its ablations. The code is in methods/sharpseq.py.

nash-mtl:
  base: kt
  memory.draw: 2
  loss.reweight: true
  loss.soften_student: false
  combiner.kind: nash
  train.epsilon: 1e-8
  train.keep_optimizer: false

sharpseq-g:
  base: nash-mtl
  sam.mode: per_objective

sharpseq-g-a:
  base: sharpseq-g
  sam.objectives: all

sharpseq:
  base: sharpseq-g
  generator.kind: gmm
  generator.mix: by_ratio

generated-replay:
  base: sharpseq
  loss.soften_student: true
  sam.mode: none
  combiner.kind: fixed
