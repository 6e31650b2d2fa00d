# Does ESCO beat EMP?
base: sizes/prompts.yaml
grid:
  method: [emp, esco]
  tasks.order: [[0, 1, 2], [1, 2, 0], [2, 0, 1]]
