# Whether adapters beat the frozen encoder on the same schedule. Give it data.path=FOLDER.
base: ../../configs/retain-lora.yaml
grid:
  encoder.tuning: [lora, none]
