# PredFormer on WeatherBench, as in Tang et al. 2024.
model: predformer
history: 12
horizon: 12
epochs: 50
network:
  variant: fac-ts
  patch: 4
  dim: 256
  heads: 8
  head_dim: 32
  hidden: 512
  blocks: 8
  dropout: 0.1
  drop_path: 0.25
recipe:
  corrects: nothing
  area_weights: false
  average: false
  clip: false
  optimiser: adamw
  batch: 16
  schedule: cosine
  learning_rate: 0.0005
  weight_decay: 0.01
