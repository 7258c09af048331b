# The PredFormer paper's years of WeatherBench, for `train`. `climapred benchmark weatherbench` also scores.
# climapred train --data weatherbench/2m_temperature --preset weatherbench-predformer --config configs/weatherbench-paper.yaml
variables: [t2m]
train: 2010..2015
val: 2016             # 2017 and 2018 are the test years
seed: 42
