# PredFormer on Moving MNIST, as in Tang et al. 2024.
model: predformer
history: 10
horizon: 10
epochs: 200
network:
  variant: quadruplet-tsst
  patch: 8
  dim: 256
  heads: 8
  head_dim: 32
  hidden: 1024
  blocks: 24
  dropout: 0
  drop_path: 0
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
