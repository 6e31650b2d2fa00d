# ESCO's comparison of its margin loss with a contrastive one, on MAVEN.
base: ../../configs/maven-esco.yaml
grid:
  separation.kind: [margin, contrastive]
  tasks.order: [0, 1, 2, 3, 4]
