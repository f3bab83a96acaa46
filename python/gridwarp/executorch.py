"""Lowers grid_sample to gridwarp's shader in ExecuTorch's VGF back end."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import torch
from executorch.backends.arm._passes import ArmPass, RewriteConvPass, arm_pass_manager
from executorch.backends.arm._passes.arm_pass_utils import create_node
from executorch.backends.arm.tosa.dialect.ops.custom import register_fake_tosa
from executorch.exir.dialects._ops import ops
from executorch.exir.pass_base import PassResult
from torch.fx import Graph, GraphModule, Node

import gridwarp.torch  # noqa: F401 (registers our operator)
from gridwarp import tosa
from gridwarp.torch._patch import PADDINGS, SAMPLE_MODES

__all__ = ["vgf_lowering"]

_OURS = torch.ops.gridwarp.grid_sample.default
_PYTORCHS = (torch.ops.aten.grid_sampler_2d.default, torch.ops.aten.grid_sampler_3d.default)


@contextmanager
def vgf_lowering(partitioner: Any, *, layout: str | None = None) -> Iterator[None]:
    """Within this, a VgfPartitioner keeps each grid_sample whole and gives it gridwarp's shader.

    A call that cannot be lowered raises. ExecuTorch keeps its passes for the whole process, so
    lower nothing for its other Arm back ends meanwhile.

    Args:
        partitioner: the one that goes to `to_edge_transform_and_lower`.
        layout: "NCHW" or "NHWC", as the shader sees its tensors. None is NHWC beside convolutions,
            where the transposes cancel, and otherwise NCHW, which needs none.
    """
    if layout not in (None, "NCHW", "NHWC"):
        raise ValueError(f"layout is {layout!r}, expected 'NCHW', 'NHWC' or None")
    claimed = partitioner._custom_partition_ops
    added = {_OURS, _PYTORCHS[1]} - claimed
    rewrite = _LowerGridSample(layout)
    # ExecuTorch adds its own rewrite at the same place later, so it finds nothing left to do.
    arm_pass_manager.register_pass_insertions_before(RewriteConvPass, [rewrite])
    try:
        for op in added:
            partitioner.register_custom_partition_op(op)
        yield
    finally:
        claimed -= added
        insertions = arm_pass_manager._registered_pass_insertions.get(RewriteConvPass)
        if insertions is not None and rewrite in insertions.before_passes:
            insertions.before_passes.remove(rewrite)


class _LowerGridSample(ArmPass):  # type: ignore[misc]
    _passes_required_after: ClassVar[set[type]] = set()

    def __init__(self, layout: str | None) -> None:
        super().__init__()
        self._layout = layout

    def call(self, graph_module: GraphModule) -> Any:
        graph = graph_module.graph
        nodes = [node for node in graph.nodes if _op_of(node) in (_OURS, *_PYTORCHS)]
        if not nodes:
            return PassResult(graph_module, False)
        has_convolution = any(
            _op_of(node) == torch.ops.aten.convolution.default for node in graph.nodes
        )
        for node in nodes:
            try:
                _replace(graph, node, self._layout or ("NHWC" if has_convolution else "NCHW"))
            except (TypeError, ValueError) as error:
                raise type(error)(f"gridwarp cannot lower {node.name}: {error}") from error
        graph.eliminate_dead_code()
        graph_module.recompile()
        return PassResult(super().call(graph_module).graph_module, True)


def _op_of(node: Node) -> Any:
    return (
        getattr(node.target, "_op", None) if hasattr(node.target, "to_out_variant") else node.target
    )


def _options_of(node: Node) -> dict[str, Any]:
    if _op_of(node) == _OURS:
        directions, mode, padding, align_corners, fill = node.args[2:7]
        if directions is not None:
            raise ValueError("it is a derivative")
        return {"mode": mode, "padding_mode": padding, "align_corners": align_corners, "fill": fill}
    codes: Any = node.args[2:]
    return {
        "mode": SAMPLE_MODES[codes[0]],
        "padding_mode": PADDINGS[codes[1]],
        "align_corners": codes[2],
    }


def _first_source(graph: Graph, node: Node) -> int:
    """Return the place of the earliest graph input that a value comes from."""
    seen, waiting = {node}, [node]
    while waiting:
        fresh = set(waiting.pop().all_input_nodes) - seen
        seen |= fresh
        waiting += fresh
    return next(place for place, each in enumerate(graph.nodes) if each in seen)


def _replace(graph: Graph, node: Node, layout: str) -> None:
    def add(target: Any, *args: Any, value: Any, **kwargs: Any) -> Node:
        added: Node = create_node(graph, target, args, kwargs, from_node=node)
        added.meta["val"] = value
        return added

    def move_axis(source: Node, start: int, end: int) -> Node:
        order = list(range(source.meta["val"].dim()))
        order.insert(end, order.pop(start))
        permute = ops.edge.aten.permute_copy.default
        return add(permute, source, order, value=permute(source.meta["val"], order))

    arguments: Any = node.args
    image, grid = arguments[:2]
    last = image.meta["val"].dim() - 1
    image_source, grid_source = _first_source(graph, image), _first_source(graph, grid)

    # The converter binds a tensor only once, and later passes may find these two to be the same.
    def may_merge(layout: str) -> bool:
        shape = image.meta["val"].shape
        seen = (shape[0], *shape[2:], shape[1]) if layout == "NHWC" else tuple(shape)
        return image_source == grid_source and seen == tuple(grid.meta["val"].shape)

    if may_merge(layout):
        layout = "NCHW" if layout == "NHWC" else "NHWC"
    if may_merge(layout):
        raise ValueError(
            "its input and grid may be one tensor, which the converter binds only once"
        )
    with graph.inserting_before(node):
        if layout == "NHWC":
            image = move_axis(image, 1, last)
        pixels, points = image.meta["val"], grid.meta["val"]
        # For a graph of one operator, the converter binds by the order of the graph's inputs.
        grid_first = grid_source < image_source
        custom = tosa.lower(
            pixels.shape,
            points.shape[1:-1],
            **_options_of(node),
            dtype=pixels.dtype,
            grid_dtype=points.dtype,
            layout=layout,
            grid_batch=points.shape[0],
            grid_first=grid_first,
        )
        value = pixels.new_empty(custom.output.shape)
        results = add(
            ops.backend.tosa.CUSTOM.default,
            [grid, image] if grid_first else [image, grid],
            value=[value],
            operator_name=_name_for(custom.output),
            domain_name=tosa.DOMAIN,
            implementation_attrs=list(custom.payload.encode()),
        )
        output = add(operator.getitem, results, 0, value=value)
        if layout == "NHWC":
            output = move_axis(output, last, 1)
    node.replace_all_uses_with(output)
    graph.erase_node(node)


def _name_for(output: tosa.Tensor) -> str:
    """ExecuTorch infers a result from the operator's name, so each shape and type has its own."""
    name = f"{tosa.OPERATOR_NAME}.{output.dtype}.{'x'.join(map(str, output.shape))}"

    def infer(inputs: Any, _name: str, _domain: str, _attributes: Any) -> list[torch.Tensor]:
        return [inputs[0].new_empty(output.shape, dtype=getattr(torch, output.dtype))]

    register_fake_tosa(name)(infer)
    return name
