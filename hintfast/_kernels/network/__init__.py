"""The multilayer perceptron: buffers, forward pass, backward pass and inference."""
