# ESCO's ablations on MAVEN: whole, and without its margin, its calibration or its prompt transfer.
base: ../../configs/maven-esco.yaml
one_at_a_time: true
grid:
  separation.enabled: [true, false]
  calibration.enabled: [true, false]
  prompts.init: [previous, names]
  tasks.order: [0, 1, 2, 3, 4]
