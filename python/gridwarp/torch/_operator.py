"""Joins a kernel to PyTorch's dispatcher, autograd and function transforms.

An operator has its derivatives written once, and is reached by one of two routes:

- For plain tensors in eager code: the kernel, under a thin autograd.Function if need be.
- Otherwise: the registered operator. It has an autograd kernel of its own, because one made by
  `register_autograd` fails under torch.func.grad and silently gives zero in forward mode.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import torch
from torch.compiler import is_compiling

from gridwarp import _core
from gridwarp.torch import _private
from gridwarp.torch._tensors import require_dense, require_one_device

LIBRARY = torch.library.Library("gridwarp", "DEF")

DEVICE = "str? device=None"

Values = Sequence[Any]
Tensors = tuple[Any, ...]  # some may be None
# Which of an operator's last results to compute. One that is not wanted is None.
Wanted = tuple[bool, ...]

# Asking autograd whether it will use a gradient takes as long as computing one of this size.
_ELEMENTS_WORTH_ASKING = 1 << 15


class Operator:
    """A subclass gives the schema, the kernel and the rules.

    The schema has the tensors, then the fields of `Options` but `device`, then a flag for each of
    `wanted`, and then DEVICE. Options that released programs lack come after that.
    """

    name: ClassVar[str]
    schema: ClassVar[str]
    tensor_count: ClassVar[int]
    Options: ClassVar[Any]
    # The defaults of those later options, which are the last fields before `device`.
    later_defaults: ClassVar[tuple[Any, ...]] = ()
    # A registered operator cannot return None. For each of several results, this is the position of
    # the tensor whose type an empty one has instead.
    typed_like: ClassVar[tuple[int, ...]] = ()

    def kernel(self, tensors: Tensors, options: Any, wanted: Wanted) -> Any:
        raise NotImplementedError

    def fake(self, tensors: Tensors, options: Any, wanted: Wanted) -> Any:
        """Return what the kernel does, without the values."""
        raise NotImplementedError

    def saved(self, tensors: Tensors, options: Any, results: Any) -> Tensors:  # noqa: ARG002
        """Return the tensors that `vjp` takes."""
        return tensors

    def vjp(self, saved: Tensors, options: Any, needs: Values, *cotangents: Any) -> Values:
        """Return a gradient, or None, for each tensor. Some cotangents may be None."""
        raise NotImplementedError

    def jvp(self, tensors: Tensors, options: Any, wanted: Wanted, tangents: Values) -> Any:
        """Return the tangents of the results. Some of either may be None."""
        raise NotImplementedError

    def vmap(self, size: int, dims: Values, tensors: Tensors, options: Any, wanted: Wanted) -> Any:
        """Return the results for a batch of arguments, with the batch as their first axis."""
        if size == 0:
            raise ValueError(f"{self.name} cannot be mapped over an empty axis")
        pairs = list(zip(tensors, dims, strict=True))
        samples = [
            self(tuple(t if d is None else t.select(d, index) for t, d in pairs), options, wanted)
            for index in range(size)
        ]
        if not self.typed_like:
            return torch.stack(samples)
        return [
            None if each[0] is None else torch.stack(each) for each in zip(*samples, strict=True)
        ]

    def __init__(self) -> None:
        LIBRARY.define(self.name + self.schema, tags=(torch.Tag.pt2_compliant_tag,))
        self.op = getattr(torch.ops.gridwarp, self.name).default
        self._names = [argument.name for argument in _private.schema_of(self.op).arguments]
        LIBRARY.impl(self.name, self._op_kernel, "CompositeExplicitAutograd")
        LIBRARY.impl(self.name, self._op_autograd, "Autograd", with_keyset=True)
        torch.library.register_fake(self.op, self._op_fake, lib=LIBRARY)
        torch.library.register_vmap(self.op, self._op_vmap, lib=LIBRARY)
        self.record = self._function(forward=self._eager_forward, backward=self._eager_backward)
        self._record_op = self._function(
            forward=self._op_forward, backward=self._op_backward, jvp=self._op_jvp
        )

    def _function(self, **rules: Any) -> Callable[..., Any]:
        members = {name: staticmethod(rule) for name, rule in rules.items()}
        function: Any = type(type(self).__name__.lstrip("_"), (_private.BareFunction,), members)
        return function.apply  # type: ignore[no-any-return]

    def __call__(self, tensors: Tensors, options: Any, wanted: Wanted = ()) -> Any:
        is_recorded = None if is_compiling() else _core.eager_route(tensors)
        if is_recorded is None:
            return self._dispatch(tensors, options, wanted)
        if is_recorded:
            return self.record((options, wanted), *tensors)
        return self.kernel(tensors, options, wanted)

    # The eager route

    def _eager_forward(self, ctx: Any, call: tuple[Any, Wanted], *tensors: Any) -> Any:
        ctx.options, wanted = call
        results = self.kernel(tensors, ctx.options, wanted)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*self.saved(tensors, ctx.options, results))
        return results

    def _eager_backward(self, ctx: Any, *cotangents: Any) -> Values:
        saved, needs = ctx.saved_tensors, ctx.needs_input_grad[1:]
        if sum(needs) > 1 and _size_of(saved + cotangents) > _ELEMENTS_WORTH_ASKING:
            nodes = (node for node, _ in ctx.next_functions if node is not None)
            needs = [need and _private.will_run(next(nodes)) for need in needs]
        gradients = self._vjp(saved, ctx.options, needs, cotangents)
        if gradients[0] is not None and gradients[0].is_sparse:
            _private.mark_coalesced_afterwards(ctx.next_functions[0][0])
        return None, *gradients

    def _vjp(self, saved: Tensors, options: Any, needs: Values, cotangents: Values) -> Values:
        for cotangent in cotangents:
            if cotangent is not None:
                return self.vjp(saved, options, needs, *cotangents)
        return [None] * self.tensor_count

    # The registered operator

    def _dispatch(self, tensors: Tensors, options: Any, wanted: Wanted) -> Any:
        if is_sharded(tensors[0]):
            import gridwarp.torch._sharding  # noqa: F401 (DTensor is slow to import)
        if not is_compiling():
            for name, tensor in zip(self._names, tensors, strict=False):
                if tensor is not None:
                    require_dense(name, tensor)
        fields = tuple(options)[:-1]
        count = len(fields) - len(self.later_defaults)
        flat = (*tensors, *fields[:count], *wanted, options.device, *fields[count:])
        return _only(self.op(*flat), wanted)

    def _split(self, args: Tensors) -> tuple[Tensors, Any, Wanted]:
        """Undo the flattening. The dispatcher drops the last arguments if they are the defaults."""
        defaults = (None, *self.later_defaults)
        required = len(self._names) - len(defaults)
        last: Values = (*args[required:], *defaults[len(args) - required :])
        end = self.tensor_count + len(self.Options._fields) - len(defaults)
        options = self.Options(*args[self.tensor_count : end], *last[1:], last[0])
        return args[: self.tensor_count], options, tuple(args[end:required])

    def _without_none(self, results: Any, tensors: Tensors) -> Any:
        if not self.typed_like:
            return results
        pairs = zip(results, self.typed_like, strict=True)
        return tuple(tensors[at].new_empty(0) if each is None else each for each, at in pairs)

    def _op_kernel(self, *args: Any) -> Any:
        return self._without_none(self.kernel(*self._split(args)), args)

    def _op_fake(self, *args: Any) -> Any:
        require_one_device(*args)
        return self._without_none(self.fake(*self._split(args)), args)

    def _op_vmap(self, info: Any, dims: Values, *args: Any) -> Any:
        results = self.vmap(info.batch_size, dims[: self.tensor_count], *self._split(args))
        axes = tuple(None if each is None else 0 for each in results) if self.typed_like else 0
        return self._without_none(results, args), axes

    def _op_autograd(self, keys: Any, *args: Any) -> Any:
        tensors = args[: self.tensor_count]
        is_recorded = torch.is_grad_enabled() and any(
            tensor is not None and tensor.requires_grad for tensor in tensors
        )
        if not (is_recorded or _private.has_tangents() or _private.is_in_transform()):
            return _private.redispatch(self.op, keys, args)
        with _private.one_level():
            return self._record_op((keys, args[self.tensor_count :]), *tensors)

    def _op_forward(self, ctx: Any, call: tuple[Any, Values], *tensors: Any) -> Any:
        keys, rest = call
        with _private.outer_levels():
            results = _private.redispatch(self.op, keys, (*tensors, *rest))
        _, ctx.options, ctx.wanted = self._split((*tensors, *rest))
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*self.saved(tensors, ctx.options, _only(results, ctx.wanted)))
        ctx.save_for_forward(*tensors)
        return results

    def _op_backward(self, ctx: Any, *cotangents: Any) -> Values:
        needs, given = ctx.needs_input_grad[1:], _only(cotangents, ctx.wanted)
        return None, *self._vjp(ctx.saved_tensors, ctx.options, needs, given)

    def _op_jvp(self, ctx: Any, _: None, *tangents: Any) -> Any:
        with _private.outer_tangents(ctx.saved_tensors) as given:
            call = tuple(given), ctx.options, ctx.wanted
            results = self.jvp(*call, tangents)
            if not self.typed_like:
                return results
            # Forward mode takes no None for a floating result.
            likes = self._without_none(self.fake(*call), call[0])
            return tuple(
                torch.zeros_like(like) if each is None and like.is_floating_point() else each
                for each, like in zip(results, likes, strict=True)
            )


def is_sharded(tensor: Any) -> bool:
    if type(tensor) in _private.PLAIN_TYPES:
        return False
    return isinstance(tensor, getattr(sys.modules.get("torch.distributed.tensor"), "DTensor", ()))


def _only(results: Any, wanted: Wanted) -> Any:
    """Put None in the place of those that are not wanted."""
    if not wanted:
        return results
    flags = (True,) * (len(results) - len(wanted)) + wanted
    return tuple(results[at] if flags[at] else None for at in range(len(flags)))


def _size_of(tensors: Values) -> int:
    return sum([tensor.numel() for tensor in tensors if tensor is not None])
