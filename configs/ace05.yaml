# SharpSeq on ACE 2005 at the papers' settings. Put TextEE or OneIE files in data/ace05, or set data.path.
method: sharpseq
data:
  path: ../data/ace05
  candidates: all_words
tasks:
  groups: ace05
  order: 0
encoder:
  name: bert-large-cased
train:
  epochs: 15
