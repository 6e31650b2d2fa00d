# SharpSeq's table of generators on ACE 2005: each alone, and with SharpSeq.
base: ../../configs/ace05.yaml
grid:
  method: [generated-replay, sharpseq]
  generator.kind: [gmm, vae, cvae]
  tasks.order: [0, 1, 2, 3, 4]
