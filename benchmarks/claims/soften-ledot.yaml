# The question of soften-student.yaml, for LEDOT, which needs an encoder with a masked-word head.
base: sizes/frozen.yaml
grid:
  method: [ledot]
  encoder.name: [google/bert_uncased_L-2_H-128_A-2]
  encoder.layers: [-1]
  loss.soften_student: [false, true]
  tasks.order: [0]
