"""The science. Nothing here imports QIIME 2."""
