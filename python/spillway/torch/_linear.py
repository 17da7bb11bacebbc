"""The sparse layer as a module, which passes for the dense one that it replaces."""

import math
import warnings
from abc import ABC
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from .._sparse import Error
from . import _dense, _distributed, _graphs, _inputs, _ops, _saving, _state
from ._parameters import Parameters
from ._passes import forget_plan
from ._patterns import Grid, checked_block, indices_of, places_in, places_of, scattered
from ._state import KEYS, Csr
from ._values import adopt, check_pattern, forget_pattern
from ._weight import Weight

Dense = TypeVar("Dense", nn.Linear, nn.Conv2d)

_CONVOLUTION_ATTRIBUTES = ["in_channels", "out_channels", "kernel_size", "stride", "padding", "dilation", "groups"]
_CONVOLUTION_ATTRIBUTES += ["output_padding", "padding_mode", "_reversed_padding_repeated_twice"]


class SparseLayer(nn.Module):
    """All of a SparseLinear but the kind of dense layer that it passes for."""

    values: nn.Parameter
    bias: nn.Parameter
    crow_indices: Tensor
    col_indices: Tensor
    # Whether `weight` is [in, out], as a Conv1D's is.
    transposed = False
    # What errors call it.
    _label = Parameters.label
    # How often a new pattern has been written over the old one's indices.
    _rewrites = 0
    # What `densify` makes of it.
    _dense_kind: type[Any] = nn.Linear

    def __init__(
        self,
        crow_indices: Tensor,
        col_indices: Tensor,
        values: Tensor,
        in_features: int,
        bias: Tensor | None = None,
        block: Sequence[int] = (1, 1),
    ) -> None:
        # The dense class's constructor would make a dense W.
        nn.Module.__init__(self)
        self._parameters = Parameters()
        csr = _state.checked_csr(values, crow_indices, col_indices, in_features)
        self.in_features = in_features
        self.out_features = crow_indices.numel() - 1
        self.block = checked_block(block)
        if bias is not None and bias.shape != (self.out_features,):
            raise Error(f"the bias is {list(bias.shape)}, but must be [{self.out_features}]")
        self.values = _dense.parameter_like(values, values)
        self.register_parameter("bias", None if bias is None else _dense.parameter_like(bias, bias))
        self.register_buffer("crow_indices", csr.crow_indices.to(values.device, copy=True))
        self.register_buffer("col_indices", csr.col_indices.to(values.device, copy=True))
        self._claim_values()

    @classmethod
    def from_dense(cls, linear: nn.Module, block: Sequence[int] = (1, 1)) -> "SparseLayer":
        """A copy of an `nn.Linear`, a `Conv1D` or a 1x1 convolution, with its nonzeros or what its mask keeps."""
        with torch.inference_mode(False):
            w = _dense.weight_of(linear)
            return cls._in_place_of(linear, Csr.at(_dense.kept_places(linear), w), block)

    @classmethod
    def _in_place_of(cls, linear: nn.Module, csr: Csr, block: Sequence[int]) -> "SparseLayer":
        """It takes over the tensors of a W that has been checked, and copies them only to another type or device."""
        if cls is SparseLinear and _dense.is_conv1d(linear):
            from ._conv1d import SparseConv1D

            return SparseConv1D._in_place_of(linear, csr, block)
        if cls is SparseLinear and isinstance(linear, nn.Conv2d):
            from ._conv2d import SparseConv2d

            layer = SparseConv2d._in_place_of(linear, csr, block)
            vars(layer).update({name: vars(linear)[name] for name in _CONVOLUTION_ATTRIBUTES})
            return layer
        like = _dense.parameter_of(linear, "weight")
        nothing = _dense.parameter_like(like, csr.values[:0])
        bias = (
            None
            if linear.bias is None
            else _dense.parameter_like(_dense.parameter_of(linear, "bias"), _dense.masked(linear, "bias"))
        )
        no_rows = torch.zeros_like(csr.crow_indices)
        layer = cls(no_rows, csr.col_indices[:0], nothing, _dense.shape_of(linear)[1], bias, block)
        layer.values.data = csr.values.detach().to(nothing)
        layer.crow_indices, layer.col_indices = (each.to(nothing.device) for each in csr[1:])
        layer._claim_values()
        if _dense.is_plain_subclass(linear):
            layer._dense_kind = type(linear)
        return layer.train(linear.training)

    def to_dense(self) -> nn.Linear:
        """A copy, with zeros where there is no entry."""
        return self._filled(nn.Linear(self.in_features, self.out_features, device="meta"))

    def _filled(self, dense: Dense) -> Dense:
        w = self._oriented(self._dense_weight()).reshape(dense.weight.shape)
        dense.weight = _dense.parameter_like(self._like(), w)
        dense.register_parameter("bias", None if self.bias is None else _dense.parameter_like(self.bias, self.bias))
        return dense.train(self.training)

    def forward(self, input: Tensor) -> Tensor:
        if _inputs.is_irregular(input):
            return _inputs.apply_to_samples(self.forward, input)
        if _inputs.needs_dense_product(input):
            return nn.functional.linear(input, self._oriented(self._dense_weight()), self.bias)
        return self._product(input)

    def reset_parameters(self) -> None:
        """Draws the values as `nn.Linear` does, and keeps the pattern."""
        bound = 1 / math.sqrt(max(self.in_features, 1))
        for parameter in self._trained(), self.bias:
            if parameter is not None:
                nn.init.uniform_(parameter, -bound, bound)
        self._claim_values()

    @property
    def weight(self) -> Tensor:
        """W as the dense layer had it. Gradients flow through it, and what is written to it changes the layer."""
        return self._dense_weight() if torch.compiler.is_compiling() else Weight.of(self)

    @property
    def entries(self) -> int:
        return self.col_indices.numel()

    @property
    def sparsity(self) -> float:
        return 1 - self.entries / max(self.in_features * self.out_features, 1)

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}, bias={self.bias is not None}"
        return f"{sizes}, sparsity={self.sparsity:.3f}" + (f", block={self.block}" if self.block != (1, 1) else "")

    def __getstate__(self) -> Any:
        """A pickle of `values` has no mark of their pattern."""
        if "values" in self._parameters:
            self._check_values()
        return super().__getstate__()

    def __setstate__(self, state: dict[str, Any]) -> None:
        # In a pickle of format 1, a layer that was a Conv1D has that class as an attribute.
        was_conv1d = state.pop("_conv1d", None) is not None
        super().__setstate__(state)
        if type(self._parameters) is not Parameters:
            self._parameters = Parameters(self._parameters)
        if "values" in self._parameters:
            adopt(self.values, self._label)
            self._check_values()
        if was_conv1d:
            from ._conv1d import KINDS

            self.__class__ = KINDS[type(self)]

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        """The indices only follow the values' device. `type` would cast them, and `to_empty` fill them with garbage."""
        crow_indices, col_indices = self._buffers.get("crow_indices"), self._buffers.get("col_indices")
        super()._apply(fn, recurse)
        if crow_indices is None or col_indices is None or (self.col_indices is col_indices):
            return self
        device = self.col_indices.device
        if col_indices.is_meta and device.type != "meta":
            crow_indices, col_indices = indices_of(torch.arange(self.entries, device=device), self._grid().shape)
        self.crow_indices, self.col_indices = crow_indices.to(device), col_indices.to(device)
        return self

    def _name(self, name: str) -> None:
        self._label = self._parameters.label = f"the sparse layer {name}"  # type: ignore[attr-defined]
        adopt(self.values, self._label)
        self._check_values()
        self._claim_values()

    def _refusal(self, what: str) -> Error:
        return Error(f"{self._label} {what}, or call spillway.torch.densify first")

    def _check_values(self) -> None:
        check_pattern(self.values, self.crow_indices, self.col_indices)

    def _claim_values(self) -> None:
        """Whatever they were made from, they are now those of the layer's pattern."""
        forget_pattern(self.values)
        self._check_values()

    def _product(self, x: Tensor) -> Tensor:
        operator = _ops.linear if _inputs.is_kept_in_a_graph(x) else _ops.product
        y: Tensor = operator(
            x, self.values, self.bias, self.crow_indices, self.col_indices, self.in_features, self.block
        )
        return y

    def _csr(self) -> Csr:
        if not torch.compiler.is_compiling():
            self._check_values()
        return Csr(_distributed.whole(self.values), self.crow_indices, self.col_indices)

    def _like(self) -> Tensor:
        """Has the values' type, device, `requires_grad` and gradient."""
        return self.values

    def _trained(self) -> Tensor:
        return self.values

    def _identity(self) -> object:
        """Tied layers have the same."""
        return self.values

    def _stamp(self) -> Callable[[], bool]:
        """Says later whether W is still the same. No version would, since optimizers and `.data` write past it."""
        if _distributed.is_sharded(self.values) or self.values.is_meta:
            return lambda: True
        values, columns = self.values.detach().clone(), self.col_indices.detach()
        rewrites = self._rewrites
        return lambda: (
            self.col_indices.is_set_to(columns)
            and self._rewrites == rewrites
            and torch.equal(self.values.detach().view(torch.uint8), values.view(torch.uint8))
        )

    def _grid(self) -> Grid:
        return Grid((self.out_features, self.in_features), self.block)

    def _weight_shape(self) -> tuple[int, ...]:
        return (self.in_features, self.out_features) if self.transposed else (self.out_features, self.in_features)

    def _oriented(self, matrix: Tensor) -> Tensor:
        """Turns [out, in] into `weight`'s shape, and back."""
        return matrix.T if self.transposed else matrix

    def _places(self) -> Tensor:
        return places_of(self.crow_indices, self.col_indices, self.in_features)

    def _dense(self, csr: Csr) -> Tensor:
        return self._oriented(scattered(*csr, self.in_features)).contiguous()

    def _dense_weight(self) -> Tensor:
        return self._dense(self._csr())

    def _scattered(self, per_entry: Tensor) -> Tensor:
        return self._dense(Csr(per_entry, self.crow_indices, self.col_indices))

    def _gathered(self, dense: Tensor) -> Tensor:
        return self._oriented(dense).flatten()[self._places()]

    def _write(self, weight: Tensor) -> None:
        """Keeps every entry, and adds one for each nonzero that is off the pattern."""
        if weight.is_meta:
            return
        w, (_, crow_indices, col_indices) = self._oriented(weight), self._csr()
        places = places_in((w != 0).flatten().index_fill_(0, places_of(crow_indices, col_indices, w.shape[1]), True))
        before = self.sparsity
        self._assign(Csr.at(places, w))
        if self.sparsity != before:
            warnings.warn(
                f"{self._label} went from {before:.0%} to {self.sparsity:.0%} sparse, to hold what was written or "
                "merged into its weight. spillway.torch.sparsify prunes it again, and densify makes it a dense layer",
                stacklevel=2,
            )

    @torch.inference_mode(False)
    def _assign(self, csr: Csr) -> None:
        """Takes a W that has been checked. The tensors stay the same objects, for optimizers and tied layers."""
        self._check(csr)
        values = csr.values.detach().to(self.values.device, self.values.dtype, copy=True)
        if values.shape == self.values.shape:
            self.values.detach().copy_(_distributed.sharded_like(self.values, values))
        elif _distributed.is_sharded(self.values):
            raise Error(f"{self._label} is sharded, so its count of entries can't change. Load it before sharding")
        else:
            self.values.grad = None
            # Autograd forgets a leaf's shape only when its type changes.
            self.values.data = values.new_empty(0, dtype=torch.float64)
            self.values.data = values
            torch.autograd.graph.increment_version(self.values)
        self._assign_indices(*(each.to(values.device, copy=True) for each in csr[1:]))
        self._claim_values()

    def _assign_indices(self, crow_indices: Tensor, col_indices: Tensor) -> None:
        """New memory tells the passes of a new pattern. But a CUDA graph would go on reading the old."""
        if not self._is_in_a_graph():
            self.crow_indices.data, self.col_indices.data = crow_indices, col_indices
        elif not (self.crow_indices.equal(crow_indices) and self.col_indices.equal(col_indices)):
            self.crow_indices.copy_(crow_indices)
            self.col_indices.copy_(col_indices)
            forget_plan(self.col_indices)
            self._rewrites += 1
            warnings.warn(
                "a sparse layer's pattern has changed under a CUDA graph, whose results stay right, but come from far "
                "slower kernels. Capture it again, or under reduce-overhead, call torch.compiler.reset()"
            )

    def _is_in_a_graph(self) -> bool:
        return _graphs.hold(self.col_indices.untyped_storage())

    def _check(self, csr: Csr) -> None:
        """Raises if `_assign` can't take it."""
        if csr.values.numel() != self.entries and _graphs.still_hold(self.col_indices.untyped_storage()):
            raise Error(f"{self._label} is in a CUDA graph, so its count of entries can't change. {_graphs.REMEDY}")

    def _replace(self, csr: Csr) -> None:
        """As `_assign`, but the layer takes W's type and device."""
        self.values = nn.Parameter(csr.values.detach().clone(), self.values.requires_grad)
        self.crow_indices, self.col_indices = (each.to(csr.values.device, copy=True) for each in csr[1:])
        self._claim_values()

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        own: dict[str, Any] = {}
        super()._save_to_state_dict(own, "", keep_vars)
        _saving.save(self, own, destination, prefix, keep_vars)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, metadata: dict[str, Any], *rest: Any) -> None:
        _, missing, _, errors = rest
        if prefix + "weight" not in state and not _state.is_compact(state, prefix):
            missing.append(prefix + "weight")
        else:
            try:
                csr, self.block = _saving.read(self, state, prefix, metadata)
                (self._replace if metadata.get("assign_to_params_buffers") else self._assign)(csr)
            except Error as error:
                errors.append(str(error))
                return
        # PyTorch loads the rest, and finds W already there.
        others = {key: each for key, each in state.items() if key.removeprefix(prefix) not in (*KEYS, "weight")}
        own = {prefix + key: getattr(self, key) for key in KEYS if hasattr(self, key)}
        super()._load_from_state_dict(others | own, prefix, metadata, *rest)


class SparseLinear(SparseLayer, nn.Linear, ABC):  # type: ignore[override]
    """`nn.Linear`, with W in CSR form. Each row's columns must rise. It is faster if W is made of whole `block`s."""
