# conda env create -f environment.yml && conda activate climapred
# For a GPU, change pytorch-cpu to pytorch-gpu.
name: climapred
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - cartopy>=0.23
  - cfgrib>=0.9.15
  - cftime>=1.6
  - cyclopts>=4.25
  - dask>=2025.5
  - aiohttp
  - einops>=0.8
  - filelock>=3.15
  - lazy-loader>=0.4
  - matplotlib-base>=3.10
  - netcdf4>=1.7
  - numpy>=2.1
  - pydantic>=2.7
  - pytorch-cpu>=2.6
  - requests>=2.31
  - rich>=13
  - safetensors>=0.4
  - scipy>=1.13
  - xarray>=2025.7
  - zarr>=3.1
  - pip
  - pip:
      - .
