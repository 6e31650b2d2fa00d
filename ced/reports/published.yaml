# Test micro-F1 in percent as the papers print it: after each task, or after the last alone.
# A row's `method` is the preset that reruns it. An ablation also has `changes` to that preset.
encoder: bert-large-cased
layer: 24
corpora:
  maven:
    name: MAVEN
    candidates: listed
    # The SharpSeq paper's counts. Its train and dev may overlap a little, and a reader may merge duplicates.
    tolerance: 0.02
    sizes:
      - {splits: [train, dev], of: mentions, count: 78517}
      - {splits: [test], of: mentions, count: 18904}
      - {splits: [test], of: negatives, count: 79699}
    note: The papers do not list the documents that they took from train for dev.
  ace05:
    name: ACE 2005
    candidates: all_words
    # Each preprocessing of ACE keeps another number of mentions.
    tolerance: 0.1
    sizes:
      - {splits: [train, dev, test], of: mentions, count: 5311}
    note: The papers' splits of ACE 2005 are not published, so their test documents are likely not these.
papers:
  - name: the SharpSeq paper (Le et al., NAACL 2024)
    note: The paper reran its baselines, and they do not compare with those of the ESCO paper.
    rows:
      - name: finetune
        method: finetune
        maven: {f1: [63.16, 40.30, 33.00, 23.86, 22.34]}
        ace05: {f1: [55.88, 40.25, 37.04, 20.71, 25.01]}
      - name: iCaRL
        method: icarl
        maven: {f1: [18.08, 27.03, 30.78, 31.26, 29.77]}
        ace05: {f1: [5.05, 6.42, 7.05, 6.93, 9.44]}
      - name: EEIL
        method: eeil
        maven: {f1: [63.16, 48.17, 44.17, 40.35, 37.75]}
        ace05: {f1: [55.88, 48.63, 57.14, 50.45, 52.68]}
      - name: BiC
        method: bic
        maven: {f1: [63.16, 55.51, 53.96, 50.13, 49.07]}
        ace05: {f1: [55.88, 58.16, 61.23, 59.72, 59.02]}
      - name: KCN
        method: kcn
        maven: {f1: [63.16, 55.73, 53.69, 48.86, 47.44]}
        ace05: {f1: [55.88, 58.55, 61.40, 59.48, 58.64]}
      - name: KT
        method: kt
        maven: {f1: [62.76, 58.49, 57.46, 55.38, 54.87]}
        ace05: {f1: [55.88, 57.29, 61.42, 60.78, 59.82]}
      - name: EMP
        method: emp
        maven: {f1: [66.82, 58.02, 58.19, 55.07, 54.52]}
        ace05: {f1: [59.05, 57.14, 55.80, 53.42, 52.97]}
      - name: Nash-MTL
        method: nash-mtl
        maven: {f1: [62.76, 60.39, 59.47, 56.09, 52.84]}
        ace05: {f1: [55.88, 57.92, 62.08, 59.11, 58.17]}
      - name: SharpSeq-G-A
        method: sharpseq-g-a
        maven: {f1: [62.28, 61.52, 62.55, 60.52, 58.67]}
        ace05: {f1: [56.47, 59.08, 63.46, 59.23, 57.53]}
      - name: SharpSeq-G
        method: sharpseq-g
        maven: {f1: [62.28, 61.57, 62.48, 60.54, 59.11]}
        ace05: {f1: [56.47, 58.51, 63.37, 59.54, 56.85]}
      - name: SharpSeq
        method: sharpseq
        maven: {f1: [62.28, 61.85, 62.92, 61.31, 60.27]}
        ace05: {f1: [56.47, 56.99, 64.44, 62.47, 62.60]}
      - name: joint
        method: joint
        maven: {f1: [63.46]}
        ace05: {f1: [67.95]}
      - name: GMM alone
        method: generated-replay
        changes: {generator.kind: gmm}
        maven: {f1: [62.76, 59.30, 59.55, 58.25, 57.70]}
        ace05: {f1: [55.88, 56.97, 62.48, 60.88, 62.01]}
      - name: VAE alone
        method: generated-replay
        changes: {generator.kind: vae}
        maven: {f1: [62.76, 60.06, 59.82, 57.14, 55.68]}
        ace05: {f1: [55.88, 57.37, 61.52, 59.38, 59.51]}
      - name: SharpSeq with VAE
        method: sharpseq
        changes: {generator.kind: vae}
        maven: {f1: [62.28, 61.63, 62.63, 60.62, 59.30]}
        ace05: {f1: [56.47, 59.61, 63.16, 60.30, 61.56]}
      - name: cVAE alone
        method: generated-replay
        changes: {generator.kind: cvae}
        maven: {f1: [62.76, 59.62, 59.60, 56.56, 54.88]}
        ace05: {f1: [55.88, 57.97, 64.24, 60.46, 61.81]}
      - name: SharpSeq with cVAE
        method: sharpseq
        changes: {generator.kind: cvae}
        maven: {f1: [62.28, 61.68, 62.38, 60.33, 58.77]}
        ace05: {f1: [56.47, 57.47, 63.77, 60.60, 61.87]}
      - name: Nash-MTL alone
        method: nash-mtl
        changes: {combiner.kind: nash}
        maven: {f1: [63.69, 60.56, 59.12, 55.56, 52.40]}
        ace05: {f1: [55.19, 58.12, 62.77, 58.46, 55.69]}
      - name: PCGrad alone
        method: nash-mtl
        changes: {combiner.kind: pcgrad}
        maven: {f1: [63.69, 58.91, 54.71, 48.70, 45.58]}
        ace05: {f1: [55.19, 57.99, 62.47, 58.40, 55.56]}
      - name: SharpSeq with PCGrad
        method: sharpseq
        changes: {combiner.kind: pcgrad}
        maven: {f1: [62.28, 61.45, 61.52, 57.78, 55.48]}
        ace05: {f1: [56.47, 58.36, 63.62, 61.53, 61.58]}
      - name: IMTL alone
        method: nash-mtl
        changes: {combiner.kind: imtl}
        maven: {f1: [63.69, 53.02, 51.92, 50.33, 48.06]}
        ace05: {f1: [55.19, 56.96, 58.62, 59.72, 56.23]}
      - name: SharpSeq with IMTL
        method: sharpseq
        changes: {combiner.kind: imtl}
        maven: {f1: [62.28, 58.43, 58.47, 56.40, 55.93]}
        ace05: {f1: [56.47, 54.76, 59.20, 56.70, 56.98]}
      - name: SharpSeq, r = 2
        method: sharpseq
        changes: {generator.ratio: 2}
        maven: {f1: [59.38]}
        ace05: {f1: [60.11]}
      - name: SharpSeq, r = 5
        method: sharpseq
        changes: {generator.ratio: 5}
        maven: {f1: [60.03]}
        ace05: {f1: [61.16]}
      - name: SharpSeq, r = 10
        method: sharpseq
        changes: {generator.ratio: 10}
        maven: {f1: [60.27]}
        ace05: {f1: [60.78]}
      - name: SharpSeq, r = 20
        method: sharpseq
        changes: {generator.ratio: 20}
        maven: {f1: [60.02]}
        ace05: {f1: [62.08]}
      - name: SharpSeq, g = 2
        method: sharpseq
        changes: {generator.components: 2}
        maven: {f1: [59.78]}
        ace05: {f1: [60.54]}
      - name: SharpSeq, g = 4
        method: sharpseq
        changes: {generator.components: 4}
        maven: {f1: [60.24]}
        ace05: {f1: [62.34]}
      - name: SharpSeq, g = 6
        method: sharpseq
        changes: {generator.components: 6}
        maven: {f1: [60.20]}
        ace05: {f1: [61.54]}
      - name: SharpSeq, g = 8
        method: sharpseq
        changes: {generator.components: 8}
        maven: {f1: [60.20]}
        ace05: {f1: [62.60]}
  - name: the ESCO paper (Qin et al., NAACL 2024)
    note: >-
      The paper took finetune, BiC, KCN and KT from EMP's, and they do not compare with those of the SharpSeq
      paper. It does not define its FWT.
    rows:
      - name: finetune
        method: finetune
        maven: {f1: [63.51, 39.99, 33.36, 23.83, 22.69]}
        ace05: {f1: [58.30, 43.96, 38.02, 21.53, 25.71]}
      - name: BiC
        method: bic
        maven: {f1: [63.51, 46.69, 39.15, 31.69, 30.47]}
        ace05: {f1: [58.30, 45.73, 43.28, 35.70, 30.80]}
      - name: KCN
        method: kcn
        maven: {f1: [63.51, 51.17, 46.80, 38.72, 38.58]}
        ace05: {f1: [58.30, 54.71, 52.88, 44.93, 41.10]}
      - name: KT
        method: kt
        maven: {f1: [63.51, 52.36, 47.24, 39.51, 39.34]}
        ace05: {f1: [58.30, 55.41, 53.95, 45.00, 42.62]}
      - name: EMP
        method: emp
        maven: {f1: [67.50, 59.67, 58.03, 54.80, 54.39], by_order: [54.95, 54.91, 55.02, 53.19, 53.88], BWT: -10.4, FWT: -2.9}
        ace05: {f1: [58.35, 50.03, 54.91, 47.78, 47.19], by_order: [39.07, 42.49, 55.12, 41.65, 57.64], BWT: -16.8, FWT: 0.5}
      - name: ESCO
        method: esco
        maven: {f1: [67.50, 61.37, 60.65, 57.43, 57.35], by_order: [57.67, 57.40, 57.57, 56.20, 57.88], BWT: -6.3, FWT: -1.2}
        ace05: {f1: [58.35, 57.42, 57.63, 53.64, 55.20], by_order: [49.33, 54.76, 59.97, 53.67, 58.29], BWT: -7.5, FWT: 4.1}
      - name: joint
        method: prompt-joint
        maven: {f1: [68.42]}
        ace05: {f1: [67.22]}
      - name: ESCO, no margin
        method: esco
        changes: {separation.enabled: false}
        maven: {f1: [55.92]}
        ace05: {f1: [54.13]}
      - name: ESCO, no calibration
        method: esco
        changes: {calibration.enabled: false}
        maven: {f1: [55.76]}
        ace05: {f1: [53.85]}
      - name: ESCO, no forward transfer
        method: esco
        changes: {prompts.init: names}
        maven: {f1: [56.58]}
        ace05: {f1: [54.38]}
