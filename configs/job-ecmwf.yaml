# Live forecasts from ECMWF's open data (CC BY 4.0). Needs cfgrib, and a model with a step of 6h or a multiple.
data: ecmwf
model: t2m.safetensors
out: forecasts.zarr
lead: 5d

# regrid: bilinear            # for a model trained on WeatherBench 1; the default is conservative
# static: constants.nc        # the unchanging inputs that the model was trained with
# ecmwf_url: https://storage.googleapis.com/ecmwf-open-data
