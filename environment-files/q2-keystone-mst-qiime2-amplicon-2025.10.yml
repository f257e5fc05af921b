channels:
  - https://packages.qiime2.org/qiime2/2025.10/amplicon/released
  - conda-forge
  - bioconda
dependencies:
  - qiime2-amplicon
  - msgspec
  - plotly
  - pytorch>=2.4
  - torchdiffeq
  - tqdm
  - pip
  - pip:
      - ..  # this checkout
