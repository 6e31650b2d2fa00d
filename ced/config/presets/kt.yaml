# KT (Yu et al., EMNLP 2021). The code is in methods/kt.py.

kt:
  memory.size: 20
  loss.distillation: transfer
  loss.soften_student: true
  head.init: transfer
