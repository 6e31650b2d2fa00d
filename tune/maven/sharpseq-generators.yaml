# SharpSeq's table of generators on MAVEN: each alone, and with SharpSeq.
base: ../../configs/maven.yaml
grid:
  method: [generated-replay, sharpseq]
  generator.kind: [gmm, vae, cvae]
  tasks.order: [0, 1, 2, 3, 4]
