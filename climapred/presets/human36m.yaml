# Human3.6M. papers.yaml says how the sections combine.
shared: {history: 4, horizon: 4, epochs: 50, recipe: {standardise: false, schedule: cosine}}
predformer:
  network: {patch: 8, blocks: 12, dropout: 0.1, drop_path: 0.1}
  recipe: {batch: 8}
original:  # the SimVP paper used these on other clips: walking only, at 128 x 128
  epochs: 100
  network: {spatial_dim: 64, temporal_dim: 64, spatial_layers: 1, temporal_layers: 5}
  recipe: {schedule: one-cycle}
simvp:
  network: {spatial_dim: 64, temporal_dim: 512, spatial_layers: 4, temporal_layers: 6}
gsta:
  network: {spatial_dim: 64, temporal_dim: 256, spatial_layers: 4, temporal_layers: 8, drop_path: 0.1}
tau:
  network: {spatial_dim: 64, temporal_dim: 512, spatial_layers: 4, temporal_layers: 8, drop_path: 0.1}
small_predformer: {epochs: 0.05, network: {patch: 16}, recipe: {batch: 4}}
small_simvp: {epochs: 0.05, network: {spatial_dim: 8, spatial_layers: 4}, recipe: {batch: 4}}
