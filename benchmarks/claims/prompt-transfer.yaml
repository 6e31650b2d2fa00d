# Does it help to start new prompts from the previous task's?
base: sizes/prompts.yaml
grid:
  prompts.init: [previous, names]
  tasks.order: [[0, 1, 2], [1, 2, 0], [2, 0, 1]]
names:
  With transfer: {prompts.init: previous}
  Without transfer: {prompts.init: names}
