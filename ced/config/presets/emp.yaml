# EMP (Liu et al., COLING 2022) and the bounds with prompts. Its distillation is in methods/baselines.py.

prompt-finetune:
  prompts.enabled: true
  train.epochs: 20

prompt-joint:
  base: prompt-finetune
  tasks.joint: true

emp:
  base: prompt-finetune
  memory.size: 20
  loss.distillation: exemplars
  prompts.discount_new: true
