# What the presets of all data sets share. `mmnist-tau` is `shared` and then `tau`, each from this file and
# then from mmnist.yaml. `mmnist-tau-small` adds `small_simvp` in the same way.
shared:
  recipe:
    corrects: nothing
    bounds: false
    area_weights: false
    average: false
    clip: false
    optimiser: adamw
    schedule: one-cycle
    learning_rate: 0.001
    weight_decay: 0
    batch: 16

predformer:  # Tang et al. 2024
  model: predformer
  network: {variant: quadruplet-tsst, dim: 256, heads: 8, head_dim: 32, hidden: 1024}
  recipe: {weight_decay: 0.01}
original:  # Gao et al. 2022, Table 10
  model: simvp
  network: {variant: original}
  recipe: {learning_rate: 0.01}
simvp:  # this and the next two have OpenSTL's settings
  model: simvp
  network: {variant: inception}
gsta:
  model: simvp
  network: {variant: gsta}
tau:
  model: simvp
  network: {variant: tau}
  recipe: {loss: tau}

# Not from the papers: the same networks at sizes, and with an optimiser, that learn in minutes on a CPU.
small_predformer:
  epochs: 1
  network: {dim: 64, heads: 4, head_dim: 16, hidden: 128, blocks: 4, dropout: 0, drop_path: 0}
  recipe: &brief {optimiser: muon, schedule: linear, warm_up: 0, learning_rate: 0.005, weight_decay: 0.01, clip: true}
small_simvp:
  epochs: 1
  network: {spatial_dim: 16, temporal_dim: 64, spatial_layers: 2, temporal_layers: 2, mlp_ratio: 2, drop_path: 0}
  recipe: *brief
