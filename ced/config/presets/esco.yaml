# ESCO (Qin et al., NAACL 2024). The code is in methods/esco.py.

esco:
  base: prompt-finetune
  memory.size: 20
  separation.enabled: true
  calibration.enabled: true
  prompts.init: previous

# In neither paper. With it, one sweep can vary the hyperparameters of both.
esco-sharpseq:
  base: sharpseq
  separation.enabled: true
  calibration.enabled: true
