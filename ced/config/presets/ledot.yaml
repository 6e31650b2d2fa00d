# LEDOT (Dao et al., EMNLP 2024). The code is in methods/ledot.py.

ledot:
  base: generated-replay
  code: Ledot
  generator.ratio: 20
  encoder.neighbours: false
  options.transport: 0.2  # The weight of the transport cost.
  options.anchor: 0.2  # The weight of the old types' drift.
  options.words: 5400  # The size of the vocabulary that types are transported to.
  options.iterations: 10  # Sinkhorn's.
