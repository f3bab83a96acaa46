"""Objects of other libraries, in the place of NumPy arrays."""

import dask.array as da
import h5py
import nibabel
import numpy as np
import pytest
import xarray
import zarr
from PIL import Image

import gridwarp

PICTURE = np.arange(30, dtype=np.uint8).reshape(5, 6)
SHIFT = {"matrix": [[1, 0, 1], [0, 1, 0]], "indexing": "xy", "mode": "linear", "layout": "HW"}


class OnlyDlpack:
    def __init__(self, array, device=None):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = lambda: device or array.__dlpack_device__()


def in_hdf5(array, folder):
    return h5py.File(folder / "file.h5", "w").create_dataset("array", data=array, chunks=True)


def in_nifti(array, folder):
    nibabel.Nifti1Image(array, np.eye(4)).to_filename(folder / "file.nii")
    return nibabel.load(folder / "file.nii").dataobj


WRAPPERS = {
    "Pillow": lambda array, _: Image.fromarray(array),
    "xarray": lambda array, _: xarray.DataArray(array),
    "DLPack": lambda array, _: OnlyDlpack(array),
    "h5py": in_hdf5,
    "nibabel": in_nifti,
}


@pytest.mark.parametrize("library", WRAPPERS)
def test_a_picture_gives_a_numpy_array(library, tmp_path):
    result = gridwarp.warp(WRAPPERS[library](PICTURE, tmp_path), **SHIFT)
    assert (type(result), result.dtype) == (np.ndarray, np.uint8)
    assert result.tolist() == np.pad(PICTURE[:, 1:], [(0, 0), (0, 1)]).tolist()


def test_any_argument_of_any_operator():
    random = np.random.default_rng(0)
    shapes = (1, 4, 1, 2), (1, 3, 1, 1, 2, 2), (1, 3, 1, 1, 2)
    calls = [
        (gridwarp.grid_sample, [random.random((1, 2, 3, 3)), random.random((1, 2, 2, 2))]),
        (gridwarp.embedding_bag, [np.array([0, 2, 1]), random.random((3, 4)), np.array([0, 1])]),
        (
            lambda value, *rest: gridwarp.deformable_attention(value, [(2, 2)], *rest),
            [random.random(shape) for shape in shapes],
        ),
    ]
    for function, arrays in calls:
        assert np.array_equal(function(*map(xarray.DataArray, arrays)), function(*arrays))


def test_beside_a_chunked_displacement(tmp_path):
    field = da.zeros((5, 6, 2), chunks=(3, 3, 2))
    lazy = gridwarp.warp(in_hdf5(PICTURE, tmp_path), field, **SHIFT)
    assert np.array_equal(lazy.compute(), gridwarp.warp(PICTURE, **SHIFT))


@pytest.mark.parametrize(
    "wrap", [da.from_array, zarr.array, lambda array: xarray.DataArray(da.from_array(array))]
)
def test_a_chunked_array_is_never_loaded_whole(wrap):
    with pytest.raises(TypeError, match=r"input (is|holds) a chunked array"):
        gridwarp.sample(wrap(np.ones((4, 4))), np.ones((1, 2)), indexing="xy", layout="HW")


def test_memory_on_a_device_is_refused():
    with pytest.raises(TypeError, match="input is a OnlyDlpack that is not in host memory"):
        gridwarp.warp(OnlyDlpack(PICTURE, (2, 0)), **SHIFT)


def test_what_is_written_must_be_a_numpy_array():
    with pytest.raises(TypeError, match="out is a DataArray, expected a NumPy array"):
        gridwarp.warp(PICTURE, **SHIFT, out=xarray.DataArray(PICTURE.copy()))
    with pytest.raises(TypeError, match="weight, which max_norm changes, is a DataArray"):
        gridwarp.embedding_bag(np.array([[0]]), xarray.DataArray(np.ones((1, 4))), max_norm=1)
