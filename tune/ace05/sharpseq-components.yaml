# SharpSeq's table of GMM components on ACE 2005.
base: ../../configs/ace05.yaml
grid:
  generator.components: [2, 4, 6, 8]
  tasks.order: [0, 1, 2, 3, 4]
