channels:
  - https://packages.qiime2.org/qiime2/2026.4/qiime2/released
  - conda-forge
  - bioconda
dependencies:
  - rachis-qiime2
  - msgspec
  - plotly
  - pytorch>=2.4
  - torchdiffeq
  - tqdm
  - pip
  - pip:
      - ..  # this checkout
