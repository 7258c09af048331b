# PredFormer on TaxiBJ, as in Tang et al. 2024.
model: predformer
history: 4
horizon: 4
epochs: 200
network:
  variant: binary-st
  patch: 4
  dim: 256
  heads: 8
  head_dim: 32
  hidden: 1024
  blocks: 8
  dropout: 0.1
  drop_path: 0.1
recipe:
  corrects: nothing
  area_weights: false
  average: false
  clip: false
  optimiser: adamw
  batch: 16
  schedule: one-cycle
  learning_rate: 0.001
  weight_decay: 0.01
