# The preset in the five published orders, and its joint bound.
base: base.yaml
grid:
  tasks.joint: [false, true]
  tasks.order: [0, 1, 2, 3, 4]
