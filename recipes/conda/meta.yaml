{% set version = load_file_regex(load_file="q2_keystone_mst/__init__.py", regex_pattern='__version__ = "(.+)"')[1] %}

package:
  name: q2-keystone-mst
  version: {{ version }}

source:
  path: ../..

build:
  noarch: python
  script: {{ PYTHON }} -m pip install --no-deps --no-build-isolation .

requirements:
  host:
    - python >=3.10
    - pip
    - setuptools >=64
  run:
    - python >=3.10
    - qiime2 >=2024.5
    - q2-types >=2024.5
    - biom-format >=2.1
    - jinja2 >=3
    - msgspec >=0.18
    - networkx >=3
    - numpy >=1.24
    - pandas >=2.0
    - joblib >=1.2
    - matplotlib-base >=3.7
    - plotly >=5.15
    - pytorch >=2.4
    - scikit-bio >=0.6
    - scikit-learn >=1.3
    - scipy >=1.11
    - threadpoolctl >=3
    - torchdiffeq >=0.2.2
    - tqdm >=4.60

test:
  requires:
    - q2cli
  imports:
    - q2_keystone_mst
  commands:
    - qiime keystone-mst --help

about:
  license: BSD-3-Clause
  license_file: LICENSE
  summary: QIIME 2 plugin for keystone taxa and ontology-aware microbial source tracking
