# SharpSeq's table of GMM components on MAVEN.
base: ../../configs/maven.yaml
grid:
  generator.components: [2, 4, 6, 8]
  tasks.order: [0, 1, 2, 3, 4]
