# Fine-tuning, SharpSeq in its code's form, retain and its joint bound, all on retain's features.
base:
  encoder: {name: bert-base-cased, layers: [0, 8]}
  head: {pooling: mean, standardise: true}
  wandb.mode: disabled
include:
  - {method: finetune}
  - {method: sharpseq, sam.mode: shared, generator.mix: even}
  - {method: retain}
  - {method: retain, tasks.joint: true}
