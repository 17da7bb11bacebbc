from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .._sparse import Error
from . import _dense, _ops
from ._native import TYPES, pattern_of
from ._patterns import Grid, checked_block, indices_of, places_of
from ._weight import Weight

# With `bias`, these are a layer's keys in a checkpoint.
KEYS = ("values", "crow_indices", "col_indices", "dimensions")


class Csr(NamedTuple):
    values: Tensor
    crow_indices: Tensor
    col_indices: Tensor


def checked_csr(values: Tensor, crow_indices: Tensor, col_indices: Tensor, in_features: int) -> Csr:
    """With int32 indices."""
    for name, indices in ("crow_indices", crow_indices), ("col_indices", col_indices):
        if indices.dtype not in (torch.int32, torch.int64) or indices.dim() != 1:
            raise Error(f"{name} must be int32 or int64, with one dimension")
        if not torch.equal(indices.int(), indices):
            raise Error(f"{name} has a value that is out of range")
    if not values.is_floating_point() or values.shape != col_indices.shape:
        raise Error(f"values must be a float for each of the {col_indices.numel()} entries")
    csr = Csr(values, crow_indices.int(), col_indices.int())
    pattern_of(csr.crow_indices, csr.col_indices, in_features)
    return csr


def read_layer(state: Mapping[str, Any], prefix: str, shape: tuple[int, int]) -> tuple[Csr, tuple[int, int]]:
    """A checkpoint's W and its block, for a layer of that [out, in]."""
    try:
        if lacking := [key for key in KEYS if not isinstance(state.get(prefix + key), Tensor)]:
            raise Error(f"the checkpoint lacks {', '.join(lacking)}")
        values, crow_indices, col_indices, dimensions = (state[prefix + key] for key in KEYS)
        if dimensions.shape != (4,) or dimensions.is_floating_point() or dimensions.max() >= 2**31:
            raise Error("dimensions must be four integers under 2^31")
        if dimensions[:2].tolist() != list(shape) or crow_indices.numel() != shape[0] + 1:
            found = f"{dimensions[:2].tolist()} with {crow_indices.numel()} crow_indices"
            raise Error(f"W is {found} in the checkpoint, but {list(shape)} in the model")
        return checked_csr(values, crow_indices, col_indices, shape[1]), checked_block(dimensions[2:].tolist())
    except ValueError as error:
        raise Error(f"{prefix[:-1] or 'the layer'}: {error}") from None


def autocast(x: Tensor) -> Tensor:
    kind = "cuda" if x.is_cuda else "cpu"
    return x.to(torch.get_autocast_dtype(kind)) if torch.is_autocast_enabled(kind) and x.dtype in TYPES else x


def is_transformed() -> bool:
    """By torch.func or forward-mode autograd, which would refuse a library's operator or take its tangent for 0."""
    return bool(torch._C._are_functorch_transforms_active() or torch.autograd.forward_ad._current_level >= 0)


class SparseLinear(nn.Module):
    """`nn.Linear`, with W in CSR form. Each row's columns must rise. It is faster if W is made of whole `block`s."""

    values: nn.Parameter
    bias: nn.Parameter | None
    crow_indices: Tensor
    col_indices: Tensor

    def __init__(
        self,
        crow_indices: Tensor,
        col_indices: Tensor,
        values: Tensor,
        in_features: int,
        bias: Tensor | None = None,
        block: Sequence[int] = (1, 1),
    ) -> None:
        super().__init__()
        csr = checked_csr(values, crow_indices, col_indices, in_features)
        self.in_features = in_features
        self.out_features = crow_indices.numel() - 1
        self.block = checked_block(block)
        if bias is not None and bias.shape != (self.out_features,):
            raise Error(f"the bias is {list(bias.shape)}, but must be [{self.out_features}]")
        # Hugging Face's Conv1D, if the layer was one. Its `weight` is W transposed.
        self._conv1d: type[nn.Module] | None = None
        self.values = _dense.parameter_like(values, values)
        self.register_parameter("bias", None if bias is None else _dense.parameter_like(bias, bias))
        self.register_buffer("crow_indices", csr.crow_indices.to(values.device, copy=True))
        self.register_buffer("col_indices", csr.col_indices.to(values.device, copy=True))

    @classmethod
    def from_dense(cls, linear: nn.Module, block: Sequence[int] = (1, 1)) -> "SparseLinear":
        """A copy of an `nn.Linear` or a `Conv1D`, with its nonzeros, or with what its pruning mask keeps."""
        weight = _dense.weight_of(linear)
        places = _dense.kept_places(linear)
        csr = Csr(weight.flatten()[places], *indices_of(places, _dense.shape_of(linear)))
        return cls._in_place_of(linear, csr, block)

    @classmethod
    def _in_place_of(cls, linear: nn.Module, csr: Csr, block: Sequence[int]) -> "SparseLinear":
        weight = _dense.parameter_of(linear, "weight")
        values = _dense.parameter_like(weight, csr.values)
        bias = (
            None
            if linear.bias is None
            else _dense.parameter_like(_dense.parameter_of(linear, "bias"), _dense.masked(linear, "bias"))
        )
        layer = cls(csr.crow_indices, csr.col_indices, values, _dense.shape_of(linear)[1], bias, block)
        layer._conv1d = type(linear) if _dense.is_conv1d(linear) else None
        return layer.train(linear.training)

    def to_dense(self) -> nn.Linear:
        """A copy, with zeros where there is no entry."""
        linear = nn.Linear(self.in_features, self.out_features, self.bias is not None, device="meta")
        weight = self._dense_weight()
        linear.weight = _dense.parameter_like(self._like(), weight.T if self.transposed else weight)
        if self.bias is not None:
            linear.bias = _dense.parameter_like(self.bias, self.bias)
        return linear.train(self.training)

    def forward(self, x: Tensor) -> Tensor:
        if is_transformed():
            weight = self._dense_weight()
            return nn.functional.linear(x, weight.T if self.transposed else weight, self.bias)
        values, crow_indices, col_indices = self._csr()
        y: Tensor = _ops.linear(autocast(x), values, self.bias, crow_indices, col_indices, self.in_features, self.block)
        return y

    @property
    def weight(self) -> Tensor:
        """W as the dense layer had it. Gradients flow through it, but it can't be written."""
        return self._dense_weight() if torch.compiler.is_compiling() else Weight(self, self._like())

    @property
    def transposed(self) -> bool:
        """Whether `weight` is [in, out], as a Conv1D's is."""
        return self._conv1d is not None

    @property
    def entries(self) -> int:
        return self.col_indices.numel()

    @property
    def sparsity(self) -> float:
        return 1 - self.entries / max(self.in_features * self.out_features, 1)

    def extra_repr(self) -> str:
        sizes = f"in_features={self.in_features}, out_features={self.out_features}, bias={self.bias is not None}"
        return f"{sizes}, sparsity={self.sparsity:.3f}" + (f", block={self.block}" if self.block != (1, 1) else "")

    def _csr(self) -> Csr:
        return Csr(self.values, self.crow_indices, self.col_indices)

    def _like(self) -> Tensor:
        """Has the values' type, device and `requires_grad`."""
        return self.values

    def _grid(self) -> Grid:
        return Grid((self.out_features, self.in_features), self.block)

    def _places(self) -> Tensor:
        return places_of(self.crow_indices, self.col_indices, self.in_features)

    def _dense_weight(self) -> Tensor:
        values, crow_indices, col_indices = self._csr()
        places = places_of(crow_indices, col_indices, self.in_features)
        weight = values.new_zeros(self.out_features * self.in_features).scatter(0, places, values)
        weight = weight.view(self.out_features, self.in_features)
        return weight.T if self.transposed else weight

    def _assign(self, csr: Csr) -> None:
        """Takes a W that has been checked. The tensors stay the same objects, for optimizers and tied layers."""
        values = csr.values.detach().to(self.values, copy=True)
        if values.shape != self.values.shape:
            self.values.grad = None
            # Autograd forgets a leaf's shape only when its type changes.
            self.values.data = values.new_empty(0, dtype=torch.float64)
        self.values.data = values
        self.crow_indices.data = csr.crow_indices.to(values.device, copy=True)
        self.col_indices.data = csr.col_indices.to(values.device, copy=True)
        torch.autograd.graph.increment_version(self.values)

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        destination[prefix + "dimensions"] = torch.tensor([self.out_features, self.in_features, *self.block])

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        *_, missing, _, errors = rest
        if any(prefix + key in state for key in KEYS):
            try:
                csr, block = read_layer(state, prefix, self._grid().shape)
                self._load(csr, block, prefix)
            except Error as error:
                errors.append(str(error))
                return
            csr = csr._replace(crow_indices=csr.crow_indices.clone(), col_indices=csr.col_indices.clone())
            state = {key: value for key, value in state.items() if key.removeprefix(prefix) not in KEYS}
            state.update({prefix + key: tensor for key, tensor in csr._asdict().items() if hasattr(self, key)})
        else:
            missing.append(prefix + "dimensions")
        super()._load_from_state_dict(state, prefix, *rest)

    def _load(self, csr: Csr, block: tuple[int, int], prefix: str) -> None:
        """Comes before PyTorch copies the parameters and buffers."""
        if csr.values.numel() != self.entries:
            raise Error(
                f"{prefix}values has {csr.values.numel()} entries in the checkpoint, but {self.entries} in the model. "
                "spillway.torch.load_state_dict loads any pattern"
            )
        self.block = block
