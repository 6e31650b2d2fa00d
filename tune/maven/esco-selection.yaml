# ESCO's comparison of herding with selection by example influence, on MAVEN.
base: ../../configs/maven-esco.yaml
grid:
  method: [emp, esco]
  memory.selection: [herding, influence]
  tasks.order: [0, 1, 2, 3, 4]
