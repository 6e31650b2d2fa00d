# Does ESCO's separation loss help?
base: sizes/prompts.yaml
grid:
  separation.enabled: [true, false]
  tasks.order: [[0, 1, 2], [1, 2, 0], [2, 0, 1]]
names:
  With separation: {separation.enabled: true}
  Without separation: {separation.enabled: false}
