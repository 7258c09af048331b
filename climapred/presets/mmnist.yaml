# Moving MNIST. papers.yaml says how the sections combine.
shared: {history: 10, horizon: 10, epochs: 200, recipe: {standardise: false}}
predformer:
  network: {patch: 8, blocks: 24}
original:
  epochs: 2000
  network: {spatial_dim: 64, temporal_dim: 512, spatial_layers: 4, temporal_layers: 3}
simvp: &openstl
  network: {spatial_dim: 64, temporal_dim: 512, spatial_layers: 4, temporal_layers: 8}
gsta: *openstl
tau: *openstl
small_predformer:
  epochs: 2.5
  network: {patch: 16, dim: 96, head_dim: 24, hidden: 192}
  recipe: {batch: 8}
small_simvp:
  epochs: 0.5
  network: {spatial_dim: 8, spatial_layers: 6, kernels: [3, 7]}
  recipe: {batch: 4, learning_rate: 0.01}
