"""Classifying spectra and finding their telling bands. Arrays are (spectrum, channel), in nm."""
