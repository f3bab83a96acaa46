"""grid_sample in gridwarp and its peers. A peer that cannot do a workload is left out of it."""

from __future__ import annotations

import sys
from typing import Any

import cv2
import numpy as np
import onnxruntime
import steps
import torch
import torch.nn.functional as F
from onnx import helper
from scipy import ndimage
from timing import FLOOR, Call, streaming
from torch import Tensor
from workloads import Sampling

import gridwarp


def contenders(work: Sampling) -> dict[str, Call]:
    image, grid = work.tensors()
    upstream = torch.randn(*image.shape[:2], *grid.shape[1:-1], dtype=image.dtype)
    calls = {
        "gridwarp": steps.sampling(gridwarp.grid_sample, work, image, grid, upstream),
        "PyTorch": steps.sampling(F.grid_sample, work, image, grid, upstream),
    }
    reads, writes = [image, grid], [upstream]
    if work.gradients:
        reads += [upstream, grid] + [image] * ("grid" in work.gradients)
        writes += [{"input": image, "grid": grid}[name] for name in work.gradients]
    else:
        if image.dtype == torch.float32:
            calls["ONNX Runtime"] = onnx_runtime(work, image, grid)
            if grid.shape[-1] == 2:
                calls["OpenVINO"] = openvino(work, image, grid)
        if grid.shape[-1] == 2 and len(image) == 1:
            calls["OpenCV"] = opencv(work, image, grid)
        # SciPy's cubic is a spline, and it has no threads.
        if work.mode != "bicubic" and gridwarp.get_num_threads() == 1:
            calls["SciPy"] = scipy(work, image, grid)
    # A sparse lookup reads only part of its input.
    taps = upstream.numel() * 2 ** grid.shape[-1]
    reads = [t.flatten()[:taps] if t is image and taps < t.numel() else t for t in reads]
    return calls if work.eikonal else calls | {FLOOR: streaming(reads, writes)}


def onnx_runtime(work: Sampling, image: Tensor, grid: Tensor) -> Call:
    mode = work.mode.removeprefix("bi")
    node = helper.make_node(
        "GridSample", ["x", "g"], ["y"], mode=mode, padding_mode=work.padding_mode, align_corners=1
    )
    x, g, y = (helper.make_tensor_value_info(name, 1, None) for name in "xgy")
    graph = helper.make_graph([node], "sample", [x, g], [y])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = gridwarp.get_num_threads()
    # Its idle threads would otherwise spin through the next contender's turn.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    feeds = {"x": image.contiguous().numpy(), "g": grid.contiguous().numpy()}
    return lambda: session.run(None, feeds)[0]


def openvino(work: Sampling, image: Tensor, grid: Tensor) -> Call:
    sys.modules["openvino_telemetry"] = None  # so that the import reports nothing
    import openvino as ov
    from openvino import opset13 as ops

    feeds = [image.contiguous().numpy(), grid.contiguous().numpy()]
    inputs = [ops.parameter(each.shape, np.float32) for each in feeds]
    node = ops.grid_sample(
        *inputs, {"align_corners": True, "mode": work.mode, "padding_mode": work.padding_mode}
    )
    settings = {
        "INFERENCE_NUM_THREADS": gridwarp.get_num_threads(),
        "INFERENCE_PRECISION_HINT": "f32",
        "ENABLE_CPU_PINNING": False,
    }
    request = (
        ov.Core().compile_model(ov.Model(node, inputs), "CPU", settings).create_infer_request()
    )
    return lambda: request.infer(feeds, share_inputs=True, share_outputs=True)[0]


def in_pixels(image: Tensor, grid: Tensor) -> Tensor:
    return (grid + 1) * (torch.tensor(image.shape[:1:-1]) - 1) / 2


def opencv(work: Sampling, image: Tensor, grid: Tensor) -> Call:
    """OpenCV gets its own preferred form, made beforehand: interleaved, and in pixels."""
    cv2.setNumThreads(gridwarp.get_num_threads())
    picture = image[0].movedim(0, -1).contiguous().numpy()
    positions = in_pixels(image, grid)[0].contiguous().numpy()
    mode = cv2.INTER_CUBIC if work.mode == "bicubic" else cv2.INTER_LINEAR
    border = cv2.BORDER_REPLICATE if work.padding_mode == "border" else cv2.BORDER_CONSTANT
    return lambda: np.moveaxis(cv2.remap(picture, positions, None, mode, borderMode=border), -1, 0)[
        None
    ]


def scipy(work: Sampling, image: Tensor, grid: Tensor) -> Call:
    positions = in_pixels(image, grid).flip(-1).movedim(-1, 1).contiguous().numpy()
    planes = image.contiguous().numpy()
    order = int(work.mode == "bilinear")
    mode = "nearest" if work.padding_mode == "border" else "grid-constant"

    def call() -> Any:
        output = np.empty((*planes.shape[:2], *positions.shape[2:]), planes.dtype)
        for index in np.ndindex(planes.shape[:2]):
            ndimage.map_coordinates(planes[index], positions[index[0]], output[index], order, mode)
        return output

    return call
