# SimVP (Gao et al. 2022) on TaxiBJ, with OpenSTL's settings.
model: simvp
history: 4
horizon: 4
epochs: 50
network:
  variant: inception
  spatial_dim: 32
  temporal_dim: 256
  spatial_layers: 2
  temporal_layers: 8
recipe:
  corrects: nothing
  area_weights: false
  average: false
  clip: false
  optimiser: adamw
  batch: 16
  schedule: cosine
  learning_rate: 0.001
  weight_decay: 0
