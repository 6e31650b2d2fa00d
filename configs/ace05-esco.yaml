# ESCO on ACE 2005 at its paper's settings. Put TextEE or OneIE files in data/ace05, or set data.path.
method: esco
data:
  path: ../data/ace05
  candidates: all_words
tasks:
  groups: ace05
  order: 0
encoder:
  name: bert-large-cased
train:
  epochs: 20
