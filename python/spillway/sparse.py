"""The sparse layer, on NumPy's arrays."""

import math
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _sparse
from ._arrays import as_operand, as_real, is_scipy, is_wide
from ._sparse import Error

__all__ = ["Layer"]

_Floats = NDArray[np.floating[Any]]


def _as_samples(name: str, array: NDArray[Any], features: int, dtype: type[np.floating[Any]]) -> _Floats:
    if array.shape[-1:] != (features,):
        raise Error(f"{name} is {list(array.shape)}, but its last dimension must be {features}")
    if is_wide(array):
        raise TypeError(
            f"{name} is {array.dtype.name}, but the layer computes in float32; cast it with .astype(np.float32)"
        )
    samples = array.reshape(math.prod(array.shape[:-1]), features).astype(dtype, copy=False)
    is_viewable = samples.flags.aligned and all(step >= 0 and step % samples.itemsize == 0 for step in samples.strides)
    return samples if is_viewable else samples.copy()


def _type_of_pass(*arrays: NDArray[Any]) -> type[np.floating[Any]]:
    return np.float16 if all(array.dtype.type is np.float16 for array in arrays) else np.float32


class Layer:
    """A copy of W, of shape [out, in]: a SciPy matrix's stored entries, or an array's nonzeros.

    Operands have any leading dimensions. Results are float16 if the operands are, and otherwise float32. W and
    the bias are rounded to float32, but a float64 X or dY is an error, since its result would not have that precision.
    Threads can share a layer. `threads` is the most that a pass uses, and 0 means one for each core.
    """

    def __init__(
        self,
        w: Any,
        *,
        block: tuple[int, int] = (1, 1),
        device: Literal["cpu", "cuda", "opencl"] = "cpu",
        threads: int = 0,
    ) -> None:
        if device not in _sparse.Device.__members__:
            raise ValueError(f"the device must be 'cpu', 'cuda' or 'opencl', not {device!r}")
        w = w if is_scipy(w) else as_real("W", w)
        if w.ndim != 2 or max(w.shape) >= 2**31:
            raise Error(f"W is {list(w.shape)}, but must have two dimensions, each under 2^31")
        self._csr_type = None
        if is_scipy(w):
            csr = w.tocsr(copy=True)
            csr.check_format()
            csr.sum_duplicates()
            self._csr_type = type(csr)
            values, offsets, columns = as_real("W", csr.data), csr.indptr, csr.indices
        else:
            rows, columns = np.nonzero(w)
            values, offsets = w[rows, columns], np.searchsorted(rows, np.arange(len(w) + 1))
        self.shape: tuple[int, int] = w.shape
        self._offsets, self._columns = offsets.astype(np.int32), columns.astype(np.int32)
        self._place = _sparse.Place(threads, False, 0)
        pattern = _sparse.Pattern(self.shape[0], self.shape[1], self._offsets, self._columns)
        self._layer = _sparse.Layer(pattern, _sparse.Device[device], block, values.astype(np.float32))

    def forward(self, x: ArrayLike, bias: ArrayLike | None = None, *, relu: bool = False) -> _Floats:
        """Y = X Wᵀ + bias."""
        x = as_operand("X", x)
        samples = _as_samples("X", x, self.shape[1], _type_of_pass(x))
        if bias is not None:
            rounded = as_real("the bias", bias).astype(np.float32, copy=False)
            bias = np.ascontiguousarray(_as_samples("the bias", rounded, self.shape[0], np.float32))
        y = np.empty((len(samples), self.shape[0]), samples.dtype)
        self._layer.forward(samples, y, bias, relu, self._place)
        return y.reshape(*x.shape[:-1], self.shape[0])

    def grad_a(self, dy: ArrayLike) -> _Floats:
        """dX = dY W."""
        dy = as_operand("dY", dy)
        samples = _as_samples("dY", dy, self.shape[0], _type_of_pass(dy))
        dx = np.empty((len(samples), self.shape[1]), samples.dtype)
        self._layer.grad_a(samples, dx, self._place)
        return dx.reshape(*dy.shape[:-1], self.shape[1])

    def grad_w(self, x: ArrayLike, dy: ArrayLike) -> Any:
        """dW = dYᵀ X at W's entries, in float32: SciPy's CSR if W was SciPy's, and otherwise an array."""
        x, dy = as_operand("X", x), as_operand("dY", dy)
        if x.shape[:-1] != dy.shape[:-1]:
            raise Error(f"X is {list(x.shape)} and dY is {list(dy.shape)}, but their leading dimensions must agree")
        dtype = _type_of_pass(x, dy)
        values = np.empty(len(self._columns), np.float32)
        inputs, gradients = _as_samples("X", x, self.shape[1], dtype), _as_samples("dY", dy, self.shape[0], dtype)
        self._layer.grad_w(inputs, gradients, values, self._place)
        if self._csr_type is not None:
            return self._csr_type((values, self._columns.copy(), self._offsets.copy()), shape=self.shape)
        dw = np.zeros(self.shape, np.float32)
        dw[np.repeat(np.arange(len(dw)), np.diff(self._offsets)), self._columns] = values
        return dw
