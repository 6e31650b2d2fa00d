# The question of soften-student.yaml, for the baseline with prompts.
base: sizes/prompts.yaml
grid:
  method: [emp]
  loss.soften_student: [false, true]
  tasks.order: [[0, 1, 2], [1, 2, 0], [2, 0, 1]]
