# The bounds, and the baselines of SharpSeq's tables. The code is in methods/baselines.py and rebalancing.py.

finetune: {}

joint:
  tasks.joint: true

# Rebuffi et al., CVPR 2017
icarl:
  memory.size: 20
  loss.distillation: plain
  loss.soften_student: true
  rebalance.kind: class_means

# Castro et al., ECCV 2018
eeil:
  base: icarl
  rebalance.kind: finetune

# Wu et al., CVPR 2019
bic:
  base: icarl
  rebalance.kind: bias

# Cao et al., EMNLP 2020
kcn:
  memory.size: 20
  loss.distillation: features
  loss.soften_student: true
