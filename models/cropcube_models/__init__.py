"""Arrays in, arrays out: networks, training, inference, model files and accuracy."""
