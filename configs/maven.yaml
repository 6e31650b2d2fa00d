# SharpSeq on MAVEN at the papers' settings. Put the official files in data/maven, or set data.path.
method: sharpseq
data:
  path: ../data/maven
tasks:
  groups: maven
  order: 0
encoder:
  name: bert-large-cased
train:
  epochs: 15
