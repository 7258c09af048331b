# TaxiNYC is in neither paper, so it takes TaxiBJ's settings, on standardised counts.
# papers.yaml says how the sections combine.
shared: {history: 4, horizon: 4, epochs: 50}
predformer:
  epochs: 200
  network: {variant: binary-st, patch: 4, blocks: 8, dropout: 0.1, drop_path: 0.1}
original:
  epochs: 80
  network: {spatial_dim: 64, temporal_dim: 256, spatial_layers: 3, temporal_layers: 2}
simvp:
  network: {spatial_dim: 32, temporal_dim: 256, spatial_layers: 2, temporal_layers: 8}
  recipe: {schedule: cosine, warm_up: 0.1}
gsta: &openstl
  network: {spatial_dim: 32, temporal_dim: 256, spatial_layers: 2, temporal_layers: 8, drop_path: 0.1}
  recipe: {schedule: cosine, warm_up: 0.1, learning_rate: 0.0005}
tau: *openstl
small_predformer: &brief
  epochs: 0.5
  recipe: {batch: 32}
small_simvp: *brief
