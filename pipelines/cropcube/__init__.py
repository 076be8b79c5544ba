"""Crop maps from satellite archives."""
