# Which baselines gain when the student is softened on replayed rows too?
base: sizes/frozen.yaml
grid:
  method: [kt, kcn, bic, icarl, eeil, generated-replay, nash-mtl]
  loss.soften_student: [false, true]
  tasks.order: [0, 1]
