"""Test examples/pytorch_loss.py, which needs PyTorch and so runs only in this environment."""

import pytest
import torch

import hintfast as hf
from examples.pytorch_loss import compute_kernel_loss, main


@pytest.mark.parametrize(
    ("kernel", "array_count", "constants"),
    [
        ("examples", 1, {"y": torch.linspace(0, 1, 24).reshape(12, 2).double().numpy()}),
        ("oddness", 2, {}),
        ("invariance", 2, {}),
        ("monotonicity", 2, {}),
        ("convexity", 3, {}),
        ("approximation", 1, {"low": 0.3, "high": 0.6}),
        ("binary", 1, {}),
    ],
)
def test_gradient_matches_finite_differences(kernel, array_count, constants):
    torch.manual_seed(0)
    outputs = [
        torch.rand(12, 2, dtype=torch.float64, requires_grad=True) for _ in range(array_count)
    ]

    def compute_loss(*outputs):
        return 3 * compute_kernel_loss(getattr(hf.kernels, kernel), *outputs, **constants)

    assert compute_loss(*outputs) > 0
    assert torch.autograd.gradcheck(compute_loss, outputs)


def test_hints_reduce_error_tenfold(tmp_path):
    errors = main(tmp_path / "plot.png")
    assert errors["with hints"] < errors["examples only"] / 10
    assert (tmp_path / "plot.png").stat().st_size
