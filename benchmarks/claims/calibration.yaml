# Does ESCO's calibration loss help?
base: sizes/prompts.yaml
grid:
  calibration.enabled: [true, false]
  tasks.order: [[0, 1, 2], [1, 2, 0], [2, 0, 1]]
names:
  With calibration: {calibration.enabled: true}
  Without calibration: {calibration.enabled: false}
