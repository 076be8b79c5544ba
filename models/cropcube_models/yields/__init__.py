"""Yield models: arrays in, arrays out. Only the neural ones import torch."""
