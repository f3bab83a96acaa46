"""Joins a kernel to PyTorch's dispatcher, autograd and function transforms.

An operator has its derivatives written once, and is reached by one of three routes:

- For plain tensors in eager code: the bare kernel, or a light autograd.Function around it.
- In exported and traced graphs: the registered operator.
- Otherwise: a transformable autograd.Function around the registered operator, which by itself can
  have no forward-mode rule and would silently give zero.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import torch

from gridwarp.torch import _state

LIBRARY = torch.library.Library("gridwarp", "DEF")  # type: ignore[no-untyped-call]
OPERATORS: dict[str, Operator] = {}

Values = Sequence[Any]
Call = Callable[[Values, Values], Any]  # takes tensors and options


class _Opaque:
    """Hides options from torch.func, which would take tuples apart."""

    def __init__(self, values: Values) -> None:
        self.values = values


class Operator:
    """A subclass gives the schema and the rules. Tensors, which may be None, precede options."""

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

    def vmap(self, call: Call, size: int, dims: Values, tensors: Values, options: Values) -> Any:
        """Return the results for a batch of arguments, with the batch as their first axis."""
        samples = [
            call(
                [
                    t if d is None else t.select(d, index)
                    for t, d in zip(tensors, dims, strict=True)
                ],
                options,
            )
            for index in range(size)
        ]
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
        LIBRARY.impl(self.name, self.kernel, "CompositeExplicitAutograd")
        torch.library.register_fake(self.op, self.fake, lib=LIBRARY)
        torch.library.register_vmap(self.op, self._op_vmap, lib=LIBRARY)
        torch.library.register_autograd(
            self.op, self._op_backward, setup_context=self._op_setup, lib=LIBRARY
        )
        self.apply_light, self._apply_transformable = self._make_functions()
        OPERATORS[self.name] = self

    def __call__(self, tensors: Values, options: Values) -> Any:
        if torch.compiler.is_compiling():
            import gridwarp.torch._dynamo as dynamo

            return dynamo.call_whole(self.name, *tensors, *options)
        if not _state.is_plain_call(tensors):
            return self.call_indirectly(*tensors, *options)
        if _state.has_tangents():
            return self.apply_light(options, *tensors)
        if torch.is_grad_enabled():
            for tensor in tensors:
                if tensor is not None and tensor.requires_grad:
                    return self.apply_light(options, *tensors)
        return self.kernel(*tensors, *options)

    def call_indirectly(self, *args: Any) -> Any:
        tensors, options = args[: self.tensor_count], args[self.tensor_count :]
        if _state.refuses_functions(tensors):
            return self.op(*args)
        return self._apply_transformable(_Opaque(options), *tensors)

    def _setup(self, ctx: Any, tensors: Values, options: Values, output: Any) -> None:
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*self.saved(tensors, options, output))
        ctx.options = options

    def _vjp(self, ctx: Any, needs: Values, cotangents: Values) -> Values:
        for cotangent in cotangents:
            if cotangent is not None:
                return self.vjp(ctx.saved_tensors, ctx.options, needs, *cotangents)
        return [None] * self.tensor_count

    def _vmap(self, call: Call, info: Any, dims: Values, tensors: Values, options: Values) -> Any:
        results = self.vmap(call, info.batch_size, dims, tensors, options)
        return results, (0,) * len(results) if isinstance(results, tuple) else 0

    def _op_setup(self, ctx: Any, inputs: Values, output: Any) -> None:
        self._setup(ctx, inputs[: self.tensor_count], inputs[self.tensor_count :], output)

    def _op_backward(self, ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
        gradients = self._vjp(ctx, ctx.needs_input_grad[: self.tensor_count], cotangents)
        return *gradients, *[None] * len(ctx.options)

    def _op_vmap(self, info: Any, dims: Values, *args: Any) -> Any:
        count = self.tensor_count
        return self._vmap(
            lambda t, o: self.op(*t, *o), info, dims[:count], args[:count], args[count:]
        )

    def _make_functions(self) -> tuple[Callable[..., Any], Callable[..., Any]]:
        def light_forward(ctx: Any, options: Values, *tensors: Any) -> Any:
            output = self.kernel(*tensors, *options)
            self._setup(ctx, tensors, options, output)
            ctx.save_for_forward(*tensors)
            return output

        def light_backward(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
            return None, *self._vjp(ctx, _state.gradients_asked_for(ctx)[1:], cotangents)

        def forward(options: _Opaque, *tensors: Any) -> Any:
            return self.op(*tensors, *options.values)

        def setup_context(ctx: Any, inputs: Values, output: Any) -> None:
            self._setup(ctx, inputs[1:], inputs[0].values, output)
            ctx.save_for_forward(*inputs[1:])

        def backward(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
            return None, *self._vjp(ctx, ctx.needs_input_grad[1:], cotangents)

        def jvp(ctx: Any, _: None, *tangents: Any) -> Any:
            with _state.outer_tangents(ctx.saved_tensors) as tensors:
                return self.jvp(tensors, ctx.options, tangents)

        def vmap(info: Any, dims: Values, options: _Opaque, *tensors: Any) -> Any:
            return self._vmap(self, info, dims[1:], tensors, options.values)

        def function(**methods: Any) -> Any:
            members = {name: staticmethod(method) for name, method in methods.items()}
            return type(type(self).__name__.lstrip("_"), (torch.autograd.Function,), members)

        light = function(forward=light_forward, backward=light_backward, jvp=jvp)
        transformable = function(
            forward=forward, setup_context=setup_context, backward=backward, jvp=jvp, vmap=vmap
        )
        # Function.apply only adds what torch.func needs, and that costs microseconds.
        return super(torch.autograd.Function, light).apply, transformable.apply  # type: ignore[misc]
