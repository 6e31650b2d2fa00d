# What the sweeps in this folder share. Give each data.path=FOLDER.
method: retain
tasks.groups: maven
encoder.name: bert-base-cased
wandb.mode: disabled
