name: daskelm
channels:
  - conda-forge
dependencies:
  - python=3.14
  - dask>=2026.8
  - distributed>=2026.8
  - h5py>=3.16
  - numpy>=2.4.1
  - pandas>=3.0.1
  - pyarrow>=24
  - scikit-learn>=1.8
  - scipy>=1.17
  - xarray>=2026.9
  - pip
  - pip:
      - --editable .[dev]  # with the newest Zarr and netCDF4
