"""Sparse layers that pass for a 1x1 `nn.Conv2d`, whose samples are its pixels."""

from torch import Tensor, nn

from .._sparse import Error
from . import _dense
from ._frozen import Frozen
from ._inputs import is_plain
from ._linear import SparseLayer, SparseLinear
from ._native import check_samples

# With fewer pixels, a call for each image would leave most lanes idle.
_FEWEST_PIXELS = 32


def _has_channels_last(x: Tensor) -> bool:
    return isinstance(x, Tensor) and x.stride(-3) == 1 and not x.is_contiguous()


@SparseLinear.register
class SparseConv2d(SparseLayer, nn.Conv2d):  # type: ignore[misc, override]
    def forward(self, input: Tensor) -> Tensor:
        """The result has the input's memory format."""
        if isinstance(input, Tensor) and (input.dim() not in (3, 4) or input.shape[-3] != self.in_features):
            raise Error(f"the input is {list(input.shape)}, but must be images of {self.in_features} channels")
        if not _has_channels_last(input):
            return self._forward_on_planes(input)
        return super().forward(_dense.samples_of(self, input)).movedim(-1, -3)

    def to_dense(self) -> nn.Conv2d:  # type: ignore[override]
        stride = self.stride[0], self.stride[1]
        return self._filled(nn.Conv2d(self.in_features, self.out_features, 1, stride, device="meta"))

    def _forward_on_planes(self, x: Tensor) -> Tensor:
        return super().forward(_dense.samples_of(self, x)).movedim(-1, -3).contiguous()

    def _weight_shape(self) -> tuple[int, ...]:
        return self.out_features, self.in_features, 1, 1

    def _oriented(self, matrix: Tensor) -> Tensor:
        return matrix[:, :, None, None] if matrix.dim() == 2 else matrix.flatten(1)


class FrozenConv2d(SparseConv2d, Frozen):  # type: ignore[misc, override]
    def _forward_on_planes(self, x: Tensor) -> Tensor:
        """Each image is a feature-major operand, so a CPU's kernel needs no copy of the input or the result."""
        if not is_plain(x, self.bias) or self._wants_training() or x.is_cuda:
            return super()._forward_on_planes(x)
        planes = _dense.samples_of(self, x).movedim(-1, -3)
        pixels = planes.shape[-2] * planes.shape[-1]
        if pixels < _FEWEST_PIXELS:
            return super()._forward_on_planes(x)
        y = x.new_empty((*planes.shape[:-3], self.out_features, *planes.shape[-2:]))
        for image, result in zip(planes.reshape(-1, self.in_features, pixels), y.view(-1, self.out_features, pixels)):
            check_samples(image.T, self.in_features, self._packed.device)
            self._packed.multiply(image.T, self.bias, result.T)
        return y
