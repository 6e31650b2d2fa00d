# SharpSeq's table of combiners on ACE 2005: each alone (the nash-mtl preset), and with SharpSeq.
# The paper has no rows for MGDA and CAGrad.
base: ../../configs/ace05.yaml
grid:
  method: [nash-mtl, sharpseq]
  combiner.kind: [nash, pcgrad, imtl, mgda, cagrad]
  tasks.order: [0, 1, 2, 3, 4]
