"""Result records and their files. Importing them does not import torch."""
