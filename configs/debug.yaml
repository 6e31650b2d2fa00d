# A short run on the demo corpus, in one process and on one GPU if there is one:
#   ced train configs/debug.yaml
# There is no Ray and no W&B, so breakpoint() works anywhere in the code.
method: esco-sharpseq
train:
  epochs: 3
wandb:
  mode: disabled
