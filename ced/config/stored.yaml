# What stored runs and models leave unsaid. `stored.py` reads it. Never change a value here.

# The value of each setting in a stored config that lacks it. For a new setting, add the value that keeps the
# earlier behaviour.
settings:
  method: sharpseq
  seed: 2147483647
  data: {path: null, candidates: auto, format: auto, unlisted: tags}
  tasks: {groups: 5, order: 0, negatives: oracle, joint: false, shots: null, first_shots: null}
  encoder: {name: bert-base-cased, revision: null, layers: [-1], precision: auto, neighbours: false,
    tuning: none, tuned_tasks: all, learning_rate: null, lora_rank: 8, replay_rows: 16}
  prompts: {enabled: false, init: names, batch_size: 8, replay_every: 10, replay_spans: 50.0, discount_new: false,
    token_budget: 2048, checkpointing: false}
  head: {width: 512, depth: 2, pooling: join, dropout: 0.2, standardise: false, input_dropout: 0.0,
    init: uniform}
  train: {epochs: 15, min_steps: 0, early_stopping: true, patience: 5, batch_size: 128, negative_share: 1.0,
    learning_rate: 0.0001, rate_schedule: constant, weight_decay: 0.01, epsilon: 1.0e-06, keep_optimizer: true,
    precision: auto, device: auto, capture: true, ema_decay: 0.0}
  loss: {reweight: false, nu: 0.8, distillation: none, replay_temperature: 2.0, soften_student: false}
  memory: {size: 0, draw: all, selection: herding}
  background: {size: 0}
  generator: {kind: none, ratio: 10.0, mix: by_ratio, components: 4, noise: auto, epochs: 100}
  separation: {enabled: false, kind: margin, margin: -0.1, weight: 0.1, spans: all}
  calibration: {enabled: false}
  rebalance: {kind: none}
  sam: {mode: none, rho: 0.05, objectives: new}
  combiner: {kind: fixed}
  scores: {forward_transfer: false}
  wandb: {mode: online, project: ced, entity: null, group: null}

# The presets and the demo's settings of the runs whose run.json has no `replaced_defaults`.
demo: {encoder.name: google/bert_uncased_L-2_H-128_A-2, encoder.layers: [1], train.learning_rate: 0.002,
  train.batch_size: 128}
presets:
  finetune: {}
  joint: {tasks.joint: true}
  icarl: {memory.size: 20, loss.distillation: plain, rebalance.kind: class_means}
  eeil: {memory.size: 20, loss.distillation: plain, rebalance.kind: finetune}
  bic: {memory.size: 20, loss.distillation: plain, rebalance.kind: bias}
  kcn: {memory.size: 20, loss.distillation: features}
  kt: {memory.size: 20, loss.distillation: transfer, head.init: transfer}
  generated-replay: {memory.size: 20, loss.distillation: transfer, head.init: transfer, memory.draw: 2, loss.reweight: true,
    train.epsilon: 1.0e-08, train.keep_optimizer: false, generator.kind: gmm, generator.mix: by_ratio}
  nash-mtl: {memory.size: 20, loss.distillation: transfer, head.init: transfer, memory.draw: 2, loss.reweight: true,
    train.epsilon: 1.0e-08, train.keep_optimizer: false, combiner.kind: nash}
  sharpseq-g-a: {memory.size: 20, loss.distillation: transfer, head.init: transfer, memory.draw: 2, loss.reweight: true,
    train.epsilon: 1.0e-08, train.keep_optimizer: false, combiner.kind: nash, sam.mode: per_objective,
    sam.objectives: all}
  sharpseq-g: {memory.size: 20, loss.distillation: transfer, head.init: transfer, memory.draw: 2, loss.reweight: true,
    train.epsilon: 1.0e-08, train.keep_optimizer: false, combiner.kind: nash, sam.mode: per_objective}
  sharpseq: {memory.size: 20, loss.distillation: transfer, head.init: transfer, memory.draw: 2, loss.reweight: true,
    train.epsilon: 1.0e-08, train.keep_optimizer: false, combiner.kind: nash, sam.mode: per_objective,
    generator.kind: gmm, generator.mix: by_ratio}
  esco-sharpseq: {memory.size: 20, loss.distillation: transfer, head.init: transfer, memory.draw: 2, loss.reweight: true,
    train.epsilon: 1.0e-08, train.keep_optimizer: false, combiner.kind: nash, sam.mode: per_objective,
    generator.kind: gmm, generator.mix: by_ratio, separation.enabled: true, calibration.enabled: true}
  retain: {encoder.layers: [0, 2/3], head.depth: 1, head.pooling: mean, head.input_dropout: 0.3, head.standardise: true,
    train.epochs: 6, train.min_steps: 300, train.early_stopping: false, train.batch_size: 512,
    train.negative_share: 0.25, train.learning_rate: 0.0015, train.rate_schedule: one_cycle,
    train.weight_decay: 0.1, train.keep_optimizer: false, loss.distillation: background, memory.size: 20,
    memory.draw: frequency, generator.kind: gmm, generator.mix: even, background.size: 8192}
  prompt-finetune: {prompts.enabled: true, train.epochs: 20}
  prompt-joint: {prompts.enabled: true, train.epochs: 20, tasks.joint: true}
  emp: {prompts.enabled: true, train.epochs: 20, memory.size: 20, loss.distillation: exemplars, prompts.discount_new: true}
  esco: {prompts.enabled: true, train.epochs: 20, separation.enabled: true, calibration.enabled: true,
    memory.size: 20, prompts.init: previous}
  ledot: {memory.size: 20, loss.distillation: transfer, head.init: transfer, memory.draw: 2, loss.reweight: true,
    train.epsilon: 1.0e-08, train.keep_optimizer: false, generator.kind: gmm, generator.mix: by_ratio,
    generator.ratio: 20, encoder.neighbours: false, options.transport: 0.2, options.anchor: 0.2,
    options.words: 5400, options.iterations: 10}
  hanet: {memory.selection: own, encoder.tuning: full, head.depth: 1, head.pooling: mean, loss.distillation: plain,
    loss.replay_temperature: 1, memory.size: 1, train.epochs: 30, train.early_stopping: false,
    train.keep_optimizer: false, train.batch_size: 64, train.learning_rate: 2.0e-05, options.augmentation: 6.0,
    options.contrast: 1.0, options.copies: 5}
