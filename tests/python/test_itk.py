"""Agreement with SimpleITK, edges included."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as itk

import gridwarp

EXAMPLE = Path(__file__).parents[2] / "examples/apply_itk_transforms.py"


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.mark.parametrize("shape", [(9, 12), (7, 8, 9)])
@pytest.mark.parametrize(
    ("theirs", "mode", "padding"),
    [
        (itk.sitkNearestNeighbor, "nearest", "border"),
        (itk.sitkLinear, "linear", "border"),
        (itk.sitkBSpline2, "spline2", "mirror"),
        (itk.sitkBSpline, "spline3", "mirror"),
        (itk.sitkBSpline4, "spline4", "mirror"),
        (itk.sitkBSpline5, "spline5", "mirror"),
    ],
)
def test_resampling(random, theirs, mode, padding, shape):
    data, rank = random.random(shape), len(shape)
    # Eighths of a pixel, so that many positions are on the very edges.
    matrix = np.eye(rank) * 0.625 + random.integers(-1, 2, (rank, rank)) / 8
    transform = itk.AffineTransform(matrix.ravel().tolist(), [-1.5] * rank)
    expected = itk.Resample(
        itk.GetImageFromArray(data), [20] * rank, transform, theirs, defaultPixelValue=-1
    )
    found = gridwarp.warp(
        data,
        matrix=np.c_[matrix, [-1.5] * rank],
        shape=[20] * rank,
        indexing="xy",
        mode=mode,
        padding_mode=padding,
        cutoff="edge",
        fill=-1,
        layout="DHW"[-rank:],
    )
    assert 0.1 < (found == -1).mean() < 0.9
    np.testing.assert_allclose(found, itk.GetArrayFromImage(expected), rtol=0, atol=1e-8)


def placed(data, spacing, origin, angles, **options):
    image = itk.GetImageFromArray(data, **options)
    image.SetSpacing(spacing)
    image.SetOrigin(origin)
    image.SetDirection(itk.Euler3DTransform((0, 0, 0), *angles).GetMatrix())
    return image


@pytest.mark.parametrize("suffix", ["mat", "txt"])
def test_the_example_applies_itks_files_as_itk_does(random, tmp_path, suffix):
    grid = (1.5, 2, 1), (-8, -12, -4), (0.1, 0, -0.2)
    image = placed(random.integers(0, 1000, (16, 15, 14), np.int16), *grid)
    labels = placed(
        np.kron(random.integers(1, 9, (2, 3, 2)), np.ones((8, 5, 7))).astype(np.uint8), *grid
    )
    reference = placed(np.zeros((17, 19, 18), np.uint8), (1, 1.25, 1), (-7, -9, -5), (0, 0.1, 0))
    field = placed(
        random.normal(0, 1, (4, 5, 4, 3)), (4, 4, 4), (-6, -8, -3), (0, 0, 0.1), isVector=True
    )
    turn = itk.Euler3DTransform((0, 0, 0), 0.1, 0.2, -0.1).GetMatrix()
    affine = itk.AffineTransform(turn, (1, -2, 0.5), (3, 4, -5))

    names = "image.nii", "labels.nii", "reference.nii", f"affine.{suffix}", "field.nii.gz"
    for name, each in zip(names, (image, labels, reference, affine, field), strict=True):
        (itk.WriteTransform if each is affine else itk.WriteImage)(each, tmp_path / name)
    subprocess.run([sys.executable, EXAMPLE, "--files", *names], cwd=tmp_path, check=True)

    both = itk.CompositeTransform([affine, itk.DisplacementFieldTransform(field)])
    found = [itk.ReadImage(tmp_path / f"transformed/{name}.nii.gz") for name in ("image", "labels")]
    expected = [
        itk.Resample(image, reference, both, itk.sitkBSpline, 0, itk.sitkFloat32),
        itk.Resample(labels, reference, both, itk.sitkLabelLinear),
    ]
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.GetOrigin() == pytest.approx(reference.GetOrigin())
        assert (itk.GetArrayFromImage(theirs) != 0).mean() > 0.3
        np.testing.assert_allclose(*map(itk.GetArrayFromImage, (ours, theirs)), rtol=0, atol=0.02)
