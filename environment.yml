name: daskelm
channels:
  - conda-forge
dependencies:
  - python>=3.14
  - dask>=2025.12
  - distributed>=2025.12
  - h5py>=3.12.1
  - netcdf4>=1.7.3
  - numpy>=2.3
  - pandas>=2.2
  - pyarrow>=17
  - scikit-learn>=1.6
  - scipy>=1.15
  - xarray>=2026.9
  - pip
  - pip:
      - --editable .[dev]  # with the newest Zarr
