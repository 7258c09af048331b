# KITTI to Caltech Pedestrian. papers.yaml says how the sections combine.
shared: {history: 10, horizon: 1, epochs: 100, recipe: {standardise: false}}
predformer:  # the PredFormer paper has no KITTI, so this is its network for Human3.6M
  network: {patch: 8, blocks: 12, dropout: 0.1, drop_path: 0.1}
original:
  epochs: 50
  network: {spatial_dim: 64, temporal_dim: 128, spatial_layers: 1, temporal_layers: 3}
simvp:
  network: {spatial_dim: 64, temporal_dim: 256, spatial_layers: 2, temporal_layers: 4}
  recipe: {learning_rate: 0.005}
gsta:
  network: {spatial_dim: 64, temporal_dim: 256, spatial_layers: 2, temporal_layers: 6, drop_path: 0.2}
  recipe: {learning_rate: 0.005}
tau:
  network: {spatial_dim: 64, temporal_dim: 256, spatial_layers: 2, temporal_layers: 6, drop_path: 0.1}
  recipe: {learning_rate: 0.01}
small_predformer: {network: {patch: 16}, recipe: {batch: 4}}
small_simvp: {network: {spatial_dim: 8, spatial_layers: 4}, recipe: {batch: 4}}
