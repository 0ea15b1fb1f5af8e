name: daskelm
channels:
  - conda-forge
dependencies:
  - python>=3.14
  - dask>=2025.4
  - distributed>=2025.4
  - h5py>=3.11
  - netcdf4>=1.7
  - numpy>=2.1
  - pandas>=2.2
  - pyarrow>=17
  - scikit-learn>=1.6
  - scipy>=1.14
  - xarray>=2025.4
  - pip
  - pip:
      - --editable .[dev]  # with the newest Zarr
