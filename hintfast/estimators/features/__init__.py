"""Selection and encoding of the first layer's features."""
