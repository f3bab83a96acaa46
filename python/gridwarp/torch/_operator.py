"""Joins a kernel to PyTorch's dispatcher, autograd and function transforms.

An operator has its derivatives written once, and is reached by one of two routes:

- For plain tensors in eager code: the bare kernel, or a light autograd.Function around it.
- Otherwise: the registered operator. It has an autograd kernel of its own, because one made by
  `register_autograd` fails under torch.func.grad and silently gives zero in forward mode.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import torch

from gridwarp.torch import _state
from gridwarp.torch._tensors import require_dense, require_one_device

LIBRARY = torch.library.Library("gridwarp", "DEF")

DEVICE = "str? device=None"

Values = Sequence[Any]


class Operator:
    """A subclass gives the schema and the rules. Tensors, which may be None, precede options.

    The schema ends with DEVICE. The kernel takes that by keyword, and the rules never see it: an
    operator is bound to a device, and its rules call the others as `other.on(self.device)`.
    """

    name: ClassVar[str]
    schema: ClassVar[str]
    tensor_count: ClassVar[int]
    kernel: ClassVar[Callable[..., Any]]
    fake: ClassVar[Callable[..., Any]]

    def saved(self, tensors: Values, options: Values, output: Any) -> Values:  # noqa: ARG002
        """Return the tensors that `vjp` takes."""
        return tensors

    def vjp(self, saved: Values, options: Values, needs: Values, *cotangents: Any) -> Values:
        """Return a gradient, or None, for each tensor. Some cotangents may be None."""
        raise NotImplementedError

    def jvp(self, tensors: Values, options: Values, tangents: Values) -> Any:
        """Return the tangents of the results. Some of those given may be None."""
        raise NotImplementedError

    def vmap(self, size: int, dims: Values, tensors: Values, options: Values) -> Any:
        """Return the results for a batch of arguments, with the batch as their first axis."""
        if size == 0:
            raise ValueError(f"{self.name} cannot be mapped over an empty axis")
        samples = [
            self(
                [
                    t if d is None else t.select(d, index)
                    for t, d in zip(tensors, dims, strict=True)
                ],
                options,
            )
            for index in range(size)
        ]
        if isinstance(samples[0], torch.Tensor):
            return torch.stack(samples)
        return tuple(torch.stack(results) for results in zip(*samples, strict=True))

    def or_zeros(self, tangents: Values, tensors: Values, options: Values) -> tuple[Any, ...]:
        """Replace None by zeros of the result's shape."""
        likes = self.fake(*tensors, *options)
        return tuple(
            torch.zeros_like(like) if t is None else t
            for t, like in zip(tangents, likes, strict=True)
        )

    def __init__(self) -> None:
        LIBRARY.define(self.name + self.schema, tags=(torch.Tag.pt2_compliant_tag,))
        self.op = getattr(torch.ops.gridwarp, self.name).default
        self._arity = len(self.op._schema.arguments) - 1
        LIBRARY.impl(self.name, self._by_device("_op_kernel"), "CompositeExplicitAutograd")
        torch.library.register_fake(self.op, self._by_device("_op_fake"), lib=LIBRARY)
        torch.library.register_vmap(self.op, self._by_device("_op_vmap", 2), lib=LIBRARY)
        LIBRARY.impl(self.name, self._by_device("_op_autograd", 1), "Autograd", with_keyset=True)
        self._siblings: dict[str | None, Operator] = {}
        self._bind(None)

    def _bind(self, device: str | None) -> None:
        self.device = device
        self._siblings[device] = self
        self.apply_light, self._apply_in_op = self._make_functions()

    def on(self, device: str | None) -> Any:
        """Return this operator for another `device` argument."""
        if device not in self._siblings:
            copy.copy(self)._bind(device)
        return self._siblings[device]

    def _by_device(self, method: str, leading: int = 0) -> Callable[..., Any]:
        def call(*args: Any) -> Any:
            end = leading + self._arity  # the dispatcher drops the device if it is None
            return getattr(self.on(args[end] if len(args) > end else None), method)(*args[:end])

        return call

    def call(self, tensors: Values, options: Values, device: str | None) -> Any:
        if _state.is_sharded(tensors[0]):
            import gridwarp.torch._sharding  # noqa: F401 (DTensor is slow to import)
        if torch.compiler.is_compiling():
            return self.op(*tensors, *options, device)
        return self.on(device)(tensors, options)

    def __call__(self, tensors: Values, options: Values) -> Any:
        if torch.compiler.is_compiling():
            return self.op(*tensors, *options, self.device)
        if not _state.is_plain_call(tensors):
            for tensor, argument in zip(tensors, self.op._schema.arguments, strict=False):
                if tensor is not None:
                    require_dense(argument.name, tensor)
            return self.op(*tensors, *options, self.device)
        if _state.is_recorded(tensors):
            return self.apply_light(options, *tensors)
        return self._op_kernel(*tensors, *options)

    def _op_kernel(self, *args: Any) -> Any:
        return self.kernel(*args, device=self.device)

    def _setup(self, ctx: Any, tensors: Values, options: Values, output: Any) -> None:
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*self.saved(tensors, options, output))
        ctx.save_for_forward(*tensors)
        ctx.options = options

    def _vjp(self, ctx: Any, needs: Values, cotangents: Values) -> Values:
        for cotangent in cotangents:
            if cotangent is not None:
                return self.vjp(ctx.saved_tensors, ctx.options, needs, *cotangents)
        return [None] * self.tensor_count

    def _op_fake(self, *args: Any) -> Any:
        require_one_device(*args)
        return self.fake(*args)

    def _op_autograd(self, keys: Any, *args: Any) -> Any:
        tensors, options = args[: self.tensor_count], args[self.tensor_count :]
        if not (_state.is_recorded(tensors) or _state.is_in_transform()):
            return _state.redispatch(self.op, keys, (*args, self.device))
        with _state.one_level():
            return self._apply_in_op((keys, options), *tensors)

    def _op_vmap(self, info: Any, dims: Values, *args: Any) -> Any:
        count = self.tensor_count
        results = self.vmap(info.batch_size, dims[:count], args[:count], args[count:])
        return results, (0,) * len(results) if isinstance(results, tuple) else 0

    def _make_functions(self) -> Sequence[Callable[..., Any]]:
        def light_forward(ctx: Any, options: Values, *tensors: Any) -> Any:
            output = self.kernel(*tensors, *options, device=self.device)
            self._setup(ctx, tensors, options, output)
            return output

        def light_backward(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
            gradients = self._vjp(ctx, _state.gradients_asked_for(ctx)[1:], cotangents)
            if gradients[0] is not None and gradients[0].is_sparse:
                _state.mark_coalesced_afterwards(ctx.next_functions[0][0])
            return None, *gradients

        def op_forward(ctx: Any, call: tuple[Any, Values], *tensors: Any) -> Any:
            keys, options = call
            with _state.outer_levels():
                output = _state.redispatch(self.op, keys, (*tensors, *options, self.device))
            self._setup(ctx, tensors, options, output)
            return output

        def op_backward(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
            return None, *self._vjp(ctx, ctx.needs_input_grad[1:], cotangents)

        def jvp(ctx: Any, _: None, *tangents: Any) -> Any:
            with _state.outer_tangents(ctx.saved_tensors) as tensors:
                return self.jvp(tensors, ctx.options, tangents)

        def function(**rules: Any) -> Any:
            members = {name: staticmethod(rule) for name, rule in rules.items()}
            return type(type(self).__name__.lstrip("_"), (_state.BareFunction,), members)

        return (
            function(forward=light_forward, backward=light_backward, jvp=jvp).apply,
            function(forward=op_forward, backward=op_backward, jvp=jvp).apply,
        )
