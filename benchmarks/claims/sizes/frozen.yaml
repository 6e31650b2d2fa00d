# All of MAVEN's types on cached features, with about 90 steps in a task. Give it data.path=FOLDER.
tasks.groups: maven
encoder: {name: sentence-transformers/all-MiniLM-L6-v2, layers: [0, 4]}
head: {width: 128, pooling: mean, standardise: true}
train: {epochs: 4, batch_size: 512, learning_rate: 3e-3, negative_share: 0.1}
wandb.mode: disabled
