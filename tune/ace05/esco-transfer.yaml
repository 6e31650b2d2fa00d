# ESCO's table of backward and forward transfer on ACE 2005.
base: ../../configs/ace05-esco.yaml
grid:
  method: [emp, esco]
  scores.forward_transfer: [true]
  tasks.order: [0, 1, 2, 3, 4]
