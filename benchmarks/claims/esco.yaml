# Does ESCO beat EMP, and does each of its three parts help? The last two rows are the bounds.
base: sizes/prompts.yaml
grid:
  tasks.order: [[0, 1, 2], [1, 2, 0], [2, 0, 1], [0, 2, 1], [1, 0, 2], [2, 1, 0]]
include:
  - {method: emp}
  - {separation.enabled: false}
  - {calibration.enabled: false}
  - {prompts.init: names}
  - {method: prompt-finetune}
  - {method: prompt-joint}
names:
  ESCO: {method: esco, separation.enabled: true, calibration.enabled: true, prompts.init: previous}
  EMP: {method: emp}
  Without separation: {method: esco, separation.enabled: false}
  Without calibration: {method: esco, calibration.enabled: false}
  Without prompt transfer: {method: esco, prompts.init: names}
  Fine-tuning: {method: prompt-finetune}
  Joint training: {method: prompt-joint}
