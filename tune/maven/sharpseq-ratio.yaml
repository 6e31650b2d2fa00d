# SharpSeq's table of generation ratios on MAVEN.
base: ../../configs/maven.yaml
grid:
  generator.ratio: [2, 5, 10, 20]
  tasks.order: [0, 1, 2, 3, 4]
