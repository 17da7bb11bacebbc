"""Patterns as *places*: the rising positions of their entries in a row-major W."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

Distribution = Literal["uniform", "erk"]


def places_of(crow_indices: Tensor, col_indices: Tensor, in_features: int) -> Tensor:
    # A sum of the rows that start at each entry. Unlike repeat_interleave, ONNX and vmap have these operators.
    starts = crow_indices[1:].long()
    rows = starts.new_zeros(col_indices.numel() + 1).scatter_add(0, starts, torch.ones_like(starts)).cumsum(0)[:-1]
    return rows * in_features + col_indices


def scattered(values: Tensor, crow_indices: Tensor, col_indices: Tensor, in_features: int) -> Tensor:
    """As a dense [out, in]."""
    rows, places = crow_indices.numel() - 1, places_of(crow_indices, col_indices, in_features)
    return values.new_zeros(rows * in_features).scatter(0, places, values).view(rows, in_features)


def places_in(mask: Tensor) -> Tensor:
    return mask.flatten().nonzero().squeeze(1)


def indices_of(places: Tensor, shape: tuple[int, int]) -> tuple[Tensor, Tensor]:
    starts = torch.arange(shape[0] + 1, device=places.device) * shape[1]
    return torch.searchsorted(places, starts, out_int32=True), (places % max(shape[1], 1)).int()


def carry(values: Tensor, old_places: Tensor, new_places: Tensor, fill: float = 0) -> Tensor:
    """Moves a value for each old place to the new ones."""
    if old_places.numel() == 0:
        return values.new_full(new_places.shape, fill)
    sources = torch.searchsorted(old_places, new_places).clamp_(max=old_places.numel() - 1)
    stays = old_places[sources] == new_places
    return values[sources.to(values.device)].masked_fill_(~stays.to(values.device), fill)


def largest(scores: Tensor, count: int) -> Tensor:
    """Their rising positions. Of equals the earlier are taken, so every process takes the same."""
    if count <= 0 or count >= scores.numel():
        return torch.arange(min(max(count, 0), scores.numel()), device=scores.device)
    least = scores.kthvalue(scores.numel() - count + 1).values
    taken = scores > least
    taken[(scores == least).nonzero().squeeze(1)[: count - int(taken.sum())]] = True
    return taken.nonzero().squeeze(1)


def checked_block(block: Sequence[int]) -> tuple[int, int]:
    if len(block) != 2 or min(block) < 1:
        raise ValueError(f"a block must be (rows, columns), each at least 1, not {block}")
    return int(block[0]), int(block[1])


@dataclass(frozen=True)
class Grid:
    """W cut into blocks, which are numbered by row. The last ones may hang over the edge."""

    shape: tuple[int, int]
    block: tuple[int, int]

    @property
    def across(self) -> int:
        return math.ceil(self.shape[1] / self.block[1])

    @property
    def count(self) -> int:
        return math.ceil(self.shape[0] / self.block[0]) * self.across

    def magnitudes(self, places: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """The blocks that hold the places, and the sum of the magnitudes in each. NaN counts as the largest."""
        magnitudes = values.detach().float().abs().nan_to_num(math.inf)
        if self.block == (1, 1):
            return places, magnitudes
        rows, columns = places // self.shape[1], places % self.shape[1]
        blocks, which = (rows // self.block[0] * self.across + columns // self.block[1]).unique(return_inverse=True)
        # On the CPU, where the sums are always in one order.
        sums = torch.zeros(blocks.shape, dtype=torch.float32, device="cpu").index_add_(0, which.cpu(), magnitudes.cpu())
        return blocks, sums.to(blocks.device)

    def places(self, blocks: Tensor) -> Tensor:
        if self.block == (1, 1):
            return blocks.sort().values
        down, right = (torch.arange(side, device=blocks.device) for side in self.block)
        rows = (blocks // self.across * self.block[0])[:, None, None] + down[:, None]
        columns = (blocks % self.across * self.block[1])[:, None, None] + right
        return (rows * self.shape[1] + columns)[(rows < self.shape[0]) & (columns < self.shape[1])].sort().values

    def pruned(self, places: Tensor, values: Tensor, density: float) -> Tensor:
        """The places in the largest blocks, which are at most that share of the grid."""
        blocks, magnitudes = self.magnitudes(places, values)
        kept = blocks[largest(magnitudes, round(density * self.count))]
        if self.block == (1, 1):
            return kept
        whole = self.places(kept)
        return whole[torch.isin(whole, places)]

    def drawn(self, count: int, taken: Tensor, generator: torch.Generator) -> Tensor:
        """So many random blocks that are not among the rising `taken`, with no list of those that are free."""
        free = self.count - taken.numel()
        if 4 * count >= free:
            ranks = torch.randperm(free, generator=generator, device="cpu")[:count]
        else:
            ranks = torch.empty(0, dtype=torch.int64, device="cpu")
            while ranks.numel() < count:
                more = torch.randint(free, (count - ranks.numel(),), generator=generator, device="cpu")
                ranks = torch.cat([ranks, more]).unique()
        ranks = ranks.to(taken.device)
        return ranks + torch.searchsorted(taken - torch.arange(taken.numel(), device=taken.device), ranks, right=True)


def check_target(sparsity: float, distribution: Distribution) -> None:
    if not 0 <= sparsity <= 1:
        raise ValueError(f"the sparsity must be from 0 to 1, not {sparsity}")
    if distribution not in ("uniform", "erk"):
        raise ValueError(f"the distribution must be 'uniform' or 'erk', not {distribution!r}")


def erk_densities(shapes: Sequence[tuple[int, int]], entries: float) -> list[float]:
    """Shares the entries out in proportion to each layer's in + out."""
    found = [1.0] * len(shapes)
    sides = sum(map(sum, shapes))
    # Those that would be over-full come first, and leave the rest of their share to the others.
    for index in sorted(range(len(shapes)), key=lambda index: math.prod(shapes[index]) / sum(shapes[index])):
        size = math.prod(shapes[index])
        found[index] = min(1.0, entries * sum(shapes[index]) / sides / size)
        entries, sides = entries - found[index] * size, sides - sum(shapes[index])
    return found
