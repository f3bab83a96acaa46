"""Apply an ITK or ANTs affine and displacement field to a NIfTI image and its labels.

With no files, it deforms a brain template. With them, it does what this does:

    antsApplyTransforms -i IMAGE -r REFERENCE -t FIELD -t AFFINE -n BSpline
"""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from matplotlib.figure import Figure
from nilearn.datasets import load_mni152_template
from numpy.typing import NDArray
from scipy.io import loadmat

import gridwarp

Array = NDArray[Any]

# NIfTI's world has x to the right and y to the front (RAS). ITK's has both the other way (LPS).
RAS_TO_LPS = np.diag([-1.0, -1, 1, 1])
# ITK keeps a position until it is half a voxel beyond the last centre.
AS_ITK: dict[str, Any] = {"indexing": "ij", "cutoff": "edge"}


def voxels_to_lps(image: Any) -> Array:
    return RAS_TO_LPS @ image.affine


def affine_about(centre: Any, linear: Any, translation: Any) -> Array:
    """ITK's affine turns about its centre, which a file holds as the "fixed parameters"."""
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = linear, np.add(centre, translation) - np.dot(linear, centre)
    return matrix


def read_affine(path: Path) -> Array:
    """Read an ITK text file, or ANTs' .mat."""
    if path.suffix == ".mat":
        fields = loadmat(path)
        (name,) = (name for name in fields if name.endswith("_3_3"))
        numbers, centre = fields[name].ravel(), fields["fixed"].ravel()
    else:
        lines = (line.partition(":") for line in path.read_text("utf-8-sig").splitlines())
        fields = {name.strip(): values.split() for name, _, values in lines}
        numbers, centre = np.double(fields["Parameters"]), np.double(fields["FixedParameters"])
    if len(numbers) != 12:
        raise SystemExit(f"{path} has {len(numbers)} parameters, but a 3D affine has 12")
    return affine_about(centre, numbers[:9].reshape(3, 3), numbers[9:])


def displacement_in_voxels(field: Any, reference: Any) -> Array:
    """Return the field on the reference's grid, and in its voxels."""
    vectors = field.get_fdata(dtype=np.float32)[:, :, :, 0]  # the file has an axis for time
    if field.header.get_intent()[0] == "displacement vector":  # the one kind that is in RAS
        vectors = vectors * np.float32([-1, -1, 1])
    # The field has a grid of its own, often a coarser one.
    millimetres = gridwarp.warp(
        vectors,
        matrix=np.linalg.inv(field.affine) @ reference.affine,
        shape=reference.shape[:3],
        padding_mode="border",
        layout="XYZC",
        **AS_ITK,
    )
    return millimetres @ np.linalg.inv(voxels_to_lps(reference)[:3, :3]).T.astype(np.float32)


def apply(image: Any, reference: Any, affine: Array, displacement: Array, **options: Any) -> Any:
    """Both transforms lead from the reference to the image: first the field, then the affine."""
    matrix = np.linalg.inv(voxels_to_lps(image)) @ affine @ voxels_to_lps(reference)
    moved = gridwarp.warp(image.dataobj, displacement, matrix, layout="XYZ", **AS_ITK, **options)
    return nib.Nifti1Image(moved, reference.affine, dtype=moved.dtype)


def made_up_case() -> tuple[Any, Any, Any, Array, Any]:
    """Return the image, the labels, the reference, the affine and the field."""
    image = load_mni152_template(resolution=2)
    tissues = np.digitize(image.get_fdata(), [0.2, 0.55, 0.8]).astype(np.uint8)
    turn = [[0.96, -0.28, 0], [0.28, 0.96, 0], [0, 0, 1]]
    vectors = np.random.default_rng(0).normal(0, 4, (9, 10, 9, 1, 3)).astype(np.float32)
    field = nib.Nifti1Image(vectors, image.affine @ np.diag([13, 13, 13, 1]))
    labels = nib.Nifti1Image(tissues, image.affine)
    return image, labels, image, affine_about([0, 18, 10], turn, [5, 0, 0]), field


def draw(volumes: dict[str, Any], path: Path) -> None:
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    for axes, (title, volume) in zip(
        figure.subplots(1, len(volumes)), volumes.items(), strict=True
    ):
        middle = np.asarray(volume.dataobj)[:, :, volume.shape[2] // 2].T
        axes.imshow(middle, "viridis" if "labels" in title else "gray", origin="lower", vmin=0)
        axes.set_title(title)
        axes.set_axis_off()
    figure.savefig(path, dpi=70)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    names = "IMAGE", "LABELS", "REFERENCE", "AFFINE", "FIELD"
    parser.add_argument("--files", nargs=len(names), metavar=names, type=Path)
    parser.add_argument("-o", "--output", type=Path, default="transformed", help="a folder")
    arguments = parser.parse_args()
    if arguments.files:
        image, labels, reference, field = (nib.load(arguments.files[at]) for at in (0, 1, 2, 4))
        affine = read_affine(arguments.files[3])
    else:
        image, labels, reference, affine, field = made_up_case()

    where = reference, affine, displacement_in_voxels(field, reference)
    moved = apply(image, *where, mode="spline3", padding_mode="mirror", dtype=np.float32)
    moved_labels = apply(labels, *where, mode="label", padding_mode="border")

    arguments.output.mkdir(parents=True, exist_ok=True)
    nib.save(moved, arguments.output / "image.nii.gz")
    nib.save(moved_labels, arguments.output / "labels.nii.gz")
    volumes = {"image": image, "labels": labels, "moved": moved, "moved labels": moved_labels}
    draw(volumes, arguments.output / "slices.png")
    print(f"wrote image.nii.gz, labels.nii.gz and slices.png to {arguments.output}")


if __name__ == "__main__":
    main()
