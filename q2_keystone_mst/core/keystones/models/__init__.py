"""The keystone methods, and the models that they fit."""
