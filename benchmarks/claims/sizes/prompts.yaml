# MAVEN's 24 most frequent types in three tasks, with prompts through one layer. Give it data.path=FOLDER.
method: esco
tasks.groups:
  - [Attack, Hostile_encounter, Motion, Social_event, Bodily_harm, Arriving, Cause_to_be_included, Control]
  - [Catastrophe, Competition, Killing, Conquering, Military_operation, Destroying, Hold,
     Cause_change_of_strength]
  - [Causation, Process_start, Process_end, Statement, Self_motion, Coming_to_be, Death, Damaging]
encoder: {name: google/bert_uncased_L-2_H-128_A-2, layers: [1]}
head.width: 128
prompts.batch_size: 32
train: {epochs: 2, learning_rate: 4e-3, rate_schedule: one_cycle}
wandb.mode: disabled
