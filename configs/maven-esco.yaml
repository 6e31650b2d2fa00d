# ESCO on MAVEN at its paper's settings. Put the official files in data/maven, or set data.path.
method: esco
data:
  path: ../data/maven
tasks:
  groups: maven
  order: 0
encoder:
  name: bert-large-cased
train:
  epochs: 20
