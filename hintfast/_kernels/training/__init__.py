"""The training loop: scheduler, step, optimizer and regularizer."""
