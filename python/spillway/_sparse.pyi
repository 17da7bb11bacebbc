import enum
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

# A DLPack capsule, or anything that gives one.
_Array: TypeAlias = object

class Error(ValueError): ...

class Device(enum.Enum):
    cpu = 0
    opencl = 1
    cuda = 2

class WeightType(enum.Enum):
    float32 = 0
    float16 = 1
    bfloat16 = 2
    int8 = 3

class Place:
    def __init__(self, threads: int, uses_openmp: bool, stream: int) -> None: ...

class Pattern:
    def __init__(self, rows: int, columns: int, offsets: _Array, indices: _Array) -> None: ...
    def equals(self, offsets: _Array, indices: _Array) -> bool: ...

def indices_of_bitmap(bitmap: NDArray[np.uint8], /) -> tuple[NDArray[np.int32], NDArray[np.int32]]: ...

class Layer:
    def __init__(self, pattern: Pattern, device: Device, block: tuple[int, int], values: _Array = None) -> None: ...
    def forward(self, x: _Array, y: _Array, bias: _Array, relu: bool, place: Place, values: _Array = None) -> None: ...
    def grad_a(self, dy: _Array, dx: _Array, place: Place, values: _Array = None) -> None: ...
    def grad_w(self, x: _Array, dy: _Array, dw: _Array, place: Place, /) -> None: ...
    def backward(self, x: _Array, dy: _Array, dx: _Array, dw: _Array, place: Place, values: _Array, /) -> None: ...

class FrozenLayer:
    def __init__(
        self,
        pattern: Pattern,
        device: Device,
        block: tuple[int, int],
        values: _Array,
        type: WeightType,
        scale_columns: int,
        /,
    ) -> None: ...
    def forward(self, x: _Array, y: _Array, bias: _Array, place: Place) -> None: ...
    def dense_is_faster(self, x: _Array, /) -> bool: ...
    def dense_rows(self, first: int, rows: _Array, place: Place, /) -> None: ...
    def unpack(self) -> tuple[NDArray[np.float32], NDArray[np.int32], NDArray[np.int32]]: ...
    def packed_bytes(self) -> int: ...
