# WeatherBench. papers.yaml says how the sections combine.
shared: {history: 12, horizon: 12, epochs: 50, recipe: {schedule: cosine}}
predformer:
  network: {variant: fac-ts, patch: 4, hidden: 512, blocks: 8, dropout: 0.1, drop_path: 0.25}
  recipe: {learning_rate: 0.0005}
simvp: &inception
  network: {spatial_dim: 32, temporal_dim: 256, spatial_layers: 2, temporal_layers: 8}
  recipe: {learning_rate: 0.01}
original: *inception  # the SimVP paper has no weather
gsta: &openstl
  network: {spatial_dim: 32, temporal_dim: 256, spatial_layers: 2, temporal_layers: 8, drop_path: 0.1}
  recipe: {learning_rate: 0.005}
tau: *openstl
small_predformer: {epochs: 0.25}
small_simvp: {epochs: 0.25}
