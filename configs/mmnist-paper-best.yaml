# The PredFormer paper's best Moving MNIST run (Table 3), as changes to the preset. It needs a GPU.
# climapred benchmark mmnist --data data/ --size paper --config configs/mmnist-paper-best.yaml
epochs: 2000
seed: 42
network:
  variant: triplet-sts
  patch: 4
