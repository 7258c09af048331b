# KTH. papers.yaml says how the sections combine.
shared: {history: 10, horizon: 20, epochs: 100, recipe: {standardise: false}}
predformer:  # the PredFormer paper has no KTH, so this is its network for Human3.6M
  network: {patch: 8, blocks: 12, dropout: 0.1, drop_path: 0.1}
original:
  network: {spatial_dim: 32, temporal_dim: 128, spatial_layers: 3, temporal_layers: 4}
simvp:
  network: {spatial_dim: 64, temporal_dim: 256, spatial_layers: 2, temporal_layers: 4}
gsta:
  network: {spatial_dim: 64, temporal_dim: 256, spatial_layers: 2, temporal_layers: 6, drop_path: 0.2}
tau:
  network: {spatial_dim: 64, temporal_dim: 256, spatial_layers: 2, temporal_layers: 6, drop_path: 0.1}
small_predformer: {network: {patch: 16}, recipe: {batch: 4}}
small_simvp: {network: {spatial_dim: 8, spatial_layers: 4}, recipe: {batch: 4}}
