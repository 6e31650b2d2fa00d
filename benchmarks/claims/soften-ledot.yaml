# The question of soften-student.yaml, for LEDOT, which needs an encoder with a masked-word head.
base: sizes/frozen.yaml
grid:
  method: [ledot]
  encoder.name: [bert-base-cased]
  encoder.layers: [[0, 8]]
  loss.soften_student: [false, true]
  tasks.order: [0, 1]
