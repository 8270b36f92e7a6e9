"""PyTorch baseline: eager autograd and fused Adam, with both points of a pair in one batch."""

import numpy as np
import torch
from torch.nn import functional

from bench.baselines.numpy_network import split_parameters
from bench.workloads import LEARNING_RATE, Workload

ACTIVATIONS = {"relu": torch.relu_, "tanh": torch.tanh_, "silu": functional.silu}


class Trainer:
    def __init__(self, workload: Workload, rotation_count: int) -> None:
        # The tensors share memory with this array.
        self.parameters = workload.make_initial_parameters()
        self.layers = [
            [torch.from_numpy(array).requires_grad_() for array in layer]
            for layer in split_parameters(self.parameters, workload.layers)
        ]
        tensors = [tensor for layer in self.layers for tensor in layer]
        self.optimizer = torch.optim.Adam(tensors, LEARNING_RATE, fused=True)
        self.activation = ACTIVATIONS[workload.activation]
        self.examples = [torch.from_numpy(array) for array in workload.examples]
        self.samples = workload.pregenerate_samples(rotation_count)

    def forward(self, X):
        for layer_index, (weights, biases) in enumerate(self.layers):
            X = torch.addmm(biases, self.activation(X) if layer_index else X, weights)
        return X

    def run_step(self, residuals) -> None:
        # Passing the gradient of the mean square directly saves two nodes of the autograd graph.
        residuals.backward(residuals.detach() * (2 / residuals.numel()))
        self.optimizer.step()
        self.optimizer.zero_grad()

    def run_rotations(self) -> None:
        X, y = self.examples
        for row_indices, increments in zip(*map(torch.from_numpy, next(self.samples)), strict=True):
            x, x_odd, x_low = (X.index_select(0, indices) for indices in row_indices)
            self.run_step(self.forward(x) - y.index_select(0, row_indices[0]))
            g, g2 = self.forward(torch.cat([x_odd, -x_odd])).chunk(2)
            self.run_step(g + g2)
            pairs = torch.cat([x_low, x_low])
            pairs[len(x_low) :, 0] += increments
            g, g2 = self.forward(pairs).chunk(2)
            self.run_step((g - g2).relu_())

    def get_parameters(self) -> np.ndarray:
        return self.parameters
