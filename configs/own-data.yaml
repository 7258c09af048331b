# climapred train --data era5/ --config configs/own-data.yaml --out t2m.safetensors
# Every key is optional, and a flag wins over its key. docs/training.md lists them all.
model: predformer
variables: [t2m]      # what to forecast
inputs: [msl]         # read, but not forecast
history: 4            # frames in
horizon: 4            # frames out; longer leads roll out
lead: 3d              # also train through roll-outs this long
train: 1990..2019     # its last tenth is held out, unless `val` names a period
max_time: 30m
