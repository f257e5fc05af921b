"""The papers that actions cite."""

from qiime2.plugin import Citations

_CITATIONS = Citations.load("citations.bib", package="q2_keystone_mst")
DKI = _CITATIONS["wang2024"]
DECONTAM = _CITATIONS["davis2018"]
SCRUB = _CITATIONS["austin2023"]
ONN4MST = _CITATIONS["zha2022"]
