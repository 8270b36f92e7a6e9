"""Use hintfast's kernels as losses for a PyTorch model.

A simulated amplifier is measured at 20 noisy points, all with positive input. Its response is
known to be odd, increasing, and bounded by the supply rails at ±1.

Usage: python examples/pytorch_loss.py [PLOT_PATH]  (default: pytorch_loss.png)

Requires PyTorch and Matplotlib.
"""

import copy
import sys

import matplotlib.pyplot as plt
import torch
from torch.autograd.function import once_differentiable

import hintfast as hf


class KernelLoss(torch.autograd.Function):
    """Wrap a kernel. It returns its error and gradients together, so backward only scales them."""

    @staticmethod
    def forward(ctx, kernel, constants, *outputs):
        error, *gradients = kernel(*(g.detach().numpy() for g in outputs), **constants)
        ctx.save_for_backward(*map(torch.from_numpy, gradients))
        return outputs[0].new_tensor(error)

    @staticmethod
    @once_differentiable
    def backward(ctx, grad_output):
        return None, None, *(grad_output * gradient for gradient in ctx.saved_tensors)


def compute_kernel_loss(kernel, *outputs, **constants):
    """Apply a function of `hf.kernels` to CPU tensors. Pass its other arguments by keyword."""
    return KernelLoss.apply(kernel, constants, *outputs)


def compute_hint_loss(model):
    x = torch.empty(64, 1).uniform_(-3, 3)
    g, g_negated, g_shifted = model(torch.stack([x, -x, x + torch.rand_like(x)]))
    return (
        compute_kernel_loss(hf.kernels.oddness, g, g_negated)
        + compute_kernel_loss(hf.kernels.monotonicity, g, g_shifted)
        + compute_kernel_loss(hf.kernels.approximation, g, low=-1, high=1)
    )


def train_model(model, x, y, use_hints):
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    for _ in range(1500):
        loss = compute_kernel_loss(hf.kernels.examples, model(x), y=y.numpy())
        if use_hints:
            # With a weight of 1, the gradient of the label noise would dominate that of the hints.
            loss = loss + 10 * compute_hint_loss(model)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return model


def main(plot_path="pytorch_loss.png"):
    torch.manual_seed(0)
    x = 2 * torch.rand(20, 1)
    y = torch.tanh(1.5 * x) + 0.1 * torch.randn_like(x)
    grid = torch.linspace(-3, 3, 300)[:, None]
    true_response = torch.tanh(1.5 * grid)
    initial_model = torch.nn.Sequential(
        torch.nn.Linear(1, 32),
        torch.nn.ReLU(),
        torch.nn.Linear(32, 32),
        torch.nn.ReLU(),
        torch.nn.Linear(32, 1),
    )

    figure, axes = plt.subplots(figsize=(6, 3.6), layout="constrained")
    axes.plot(grid, true_response, color="#cccccc", linewidth=5, label="true response")
    errors = {}
    for name, use_hints, style in ("examples only", False, "C1--"), ("with hints", True, "C0-"):
        predictions = train_model(copy.deepcopy(initial_model), x, y, use_hints)(grid).detach()
        errors[name] = torch.mean((predictions - true_response) ** 2).item()
        axes.plot(grid, predictions, style, label=f"{name}: squared error {errors[name]:.2g}")
    axes.plot(x, y, "k.", label="examples")
    axes.set(xlabel="input", ylabel="response")
    axes.legend(frameon=False)
    figure.savefig(plot_path, dpi=100)
    return errors


if __name__ == "__main__":
    print(main(*sys.argv[1:2]))
