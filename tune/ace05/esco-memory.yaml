# ESCO's figure of memory sizes, which the paper draws for ACE 2005.
base: ../../configs/ace05-esco.yaml
grid:
  method: [emp, esco]
  memory.size: [5, 10, 15, 20, 25, 30, 35]
  tasks.order: [0, 1, 2, 3, 4]
