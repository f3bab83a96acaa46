"""The only place where the Python tests get a tolerance. It rests on the reference's own."""

import numpy as np
import torch

# What a float32 sum of very many terms may be off by, as a part of their summed magnitudes.
DRIFT = 1e-5
ROUNDINGS_PER_TERM = 16


def as_float64(values):
    if isinstance(values, torch.Tensor):
        return values.detach().to_dense().double().numpy()
    return np.asarray(values, np.float64)


def assert_within(actual, desired, allowed):
    actual, desired = as_float64(actual), as_float64(desired)
    assert actual.shape == desired.shape
    finite = np.isfinite(desired)
    np.testing.assert_array_equal(np.isfinite(actual), finite)
    excess = (
        np.abs(actual[finite] - desired[finite]) - np.broadcast_to(allowed, finite.shape)[finite]
    )
    assert excess.size == 0 or excess.max() <= 0, f"off by {excess.max():.3g} more than allowed"


def assert_meets(actual, expected):
    """Hold a result to the reference."""
    assert_within(actual, expected.value, expected.tolerance)


def assert_agree(ours, theirs, expected):
    """Hold a result to a peer's, which may itself be as far from the reference."""
    assert_meets(ours, expected)
    # Where the reference knows a result to be exactly 0, a peer may sum terms that cancel.
    cancelling = ROUNDINGS_PER_TERM * np.finfo("f8").eps * np.abs(expected.value).max(initial=0)
    assert_within(ours, theirs, 2 * expected.tolerance + cancelling)


def assert_same_to_rounding(actual, desired):
    """For composed results that have no reference: PyTorch's own default for the type."""
    torch.testing.assert_close(actual, desired, equal_nan=True)


def exact_grid(shape, generator, reach=1.5, dtype=torch.float32):
    """Coordinates on a binary lattice, so that every formula gives the same positions.

    A tenth are on a coarse one, to hit ties, pixel centres and the very ends.
    """
    grid = (torch.rand(shape, generator=generator) * 2 - 1) * reach
    steps = torch.where(torch.rand(shape, generator=generator) < 0.1, 4.0, 4096.0)
    return ((grid * steps).round() / steps).to(dtype)
