# SimVP (Gao et al. 2022) on Moving MNIST, with OpenSTL's settings.
model: simvp
history: 10
horizon: 10
epochs: 200
network:
  variant: inception
  spatial_dim: 64
  temporal_dim: 512
  spatial_layers: 4
  temporal_layers: 8
recipe:
  corrects: nothing
  area_weights: false
  average: false
  clip: false
  optimiser: adamw
  batch: 16
  schedule: one-cycle
  learning_rate: 0.001
  weight_decay: 0
