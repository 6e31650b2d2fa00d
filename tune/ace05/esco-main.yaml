# ESCO's main table on ACE 2005. The same runs give its scores by order, its run times, its picture of the
# feature space and its case study.
base: ../../configs/ace05-esco.yaml
grid:
  method: [finetune, bic, kcn, kt, emp, esco, prompt-joint]
  tasks.order: [0, 1, 2, 3, 4]
