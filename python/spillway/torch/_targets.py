"""How sparse each layer is to be, and which are better left dense."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from torch import Tensor, nn

from . import _dense
from ._linear import SparseLayer
from ._patterns import Distribution, check_target, erk_densities
from ._survey import Tie, check_has_parent, matched

Level = float | str | None
Sparsity = Level | Mapping[str, Level]

# From these on, a layer is smaller than a dense one on a CPU, and about as fast: once frozen, and in training.
LEAST_TO_SERVE = 0.4
LEAST_TO_TRAIN = 0.6

_LEAST_SIZE = 256 * 256
# A convolution has a sample for each pixel, so its calls are long enough at a smaller size.
_LEAST_CONVOLUTION_SIZE = 64 * 64


@dataclass(frozen=True)
class Target:
    """With a `group`, each run of that many columns keeps the same share of its elements."""

    density: float
    group: int | None = None


def sparsity_of(tie: Tie) -> float:
    if isinstance(tie.first, SparseLayer):
        return tie.first.sparsity
    weight = getattr(tie.first, "weight_mask", _dense.parameter_of(tie.first, "weight"))
    is_readable = type(weight) in (Tensor, nn.Parameter) and not weight.is_meta and weight.numel() > 0
    return 1 - int(weight.count_nonzero()) / weight.numel() if is_readable else 0


def is_too_small(shape: Sequence[int], is_convolution: bool) -> bool:
    return math.prod(shape) < (_LEAST_CONVOLUTION_SIZE if is_convolution else _LEAST_SIZE)


def reaches(sparsity: float, least: float) -> bool:
    # A layer that was pruned to the limit can be a little under it, since it has whole entries or blocks.
    return sparsity >= least - 0.005


def _gains(tie: Tie, density: float, least: float) -> bool:
    return isinstance(tie.first, SparseLayer) or reaches(max(1 - density, sparsity_of(tie)), least)


def _erk(free: list[Tie], small: list[Tie], sparsity: float, force: bool, least_sparsity: float) -> dict[str, float]:
    """A layer that would be no faster stays dense, and the others make up for it. Where that would cost them over half
    of their entries, it is pruned after all, or if it is too small to be, left out of the total."""

    def size(ties: list[Tie]) -> int:
        return sum(math.prod(tie.shape) for tie in ties)

    def shares(ties: list[Tie], entries: float) -> dict[str, float]:
        found = erk_densities([tie.shape for tie in ties], entries)
        return {tie.name: density for tie, density in zip(ties, found)}

    entries = (1 - sparsity) * size(free)
    least = 0.5 * (1 - sparsity)
    if entries - sparsity * size(small) >= least * size(free):
        entries -= sparsity * size(small)
    found = shares(free, entries)
    while not force and (slow := [tie for tie in free if not _gains(tie, found[tie.name], least_sparsity)]):
        densest = max(slow, key=lambda tie: found[tie.name])
        rest, left = [tie for tie in free if tie is not densest], entries - size([densest])
        if left < least * size(rest):
            break
        free, entries, found = rest, left, shares(rest, left)
    return found


def choose(
    ties: list[Tie], sparsity: float | None, distribution: Distribution, force: bool, least: float
) -> dict[str, float]:
    """The density of each layer that is to be sparse. The others get their obstacle."""
    check_target(sparsity or 0, distribution)
    small = []
    for tie in ties:
        if tie.obstacle or isinstance(tie.first, SparseLayer):
            continue
        if not force and is_too_small(tie.shape, isinstance(tie.first, nn.Conv2d)):
            tie.obstacle = "it is too small to be faster"
            small.append(tie)
        elif sparsity_of(tie) == 1:
            tie.obstacle = "it is all zeros, and with no entries it could never learn"
    free, density = [tie for tie in ties if not tie.obstacle], 1 - (sparsity or 0)
    if distribution == "erk" and sparsity:
        chosen = _erk(free, small, sparsity, force, least)
    else:
        chosen = {tie.name: density for tie in free if force or _gains(tie, density, least)}
    for tie in free:
        if tie.name not in chosen:
            tie.obstacle = f"under {least:.0%} sparse, it would be no faster"
        elif not isinstance(tie.first, SparseLayer):
            check_has_parent(tie, "SparseLinear.from_dense")
    return chosen


def _parse(level: Level) -> tuple[float | None, int | None]:
    """The sparsity, and the size of its groups."""
    if not isinstance(level, str):
        return level, None
    found = re.fullmatch(r"\s*(\d+)\s*:\s*(\d+)\s*", level)
    if not found or not 0 < int(found[1]) <= int(found[2]):
        raise ValueError(f"a sparsity must be a number from 0 to 1, or like '2:4', which keeps 2 of 4, not {level!r}")
    return 1 - int(found[1]) / int(found[2]), int(found[2])


def targets_of(ties: list[Tie], sparsity: Sparsity, distribution: Distribution, force: bool) -> dict[str, Target]:
    """As `choose`, for any form of sparsity. Of a mapping's patterns, the last that matches a layer counts."""
    if distribution == "erk" and isinstance(sparsity, (str, Mapping)):
        raise ValueError("distribution='erk' shares out one overall sparsity, which must be a number")
    by_level: dict[Level, list[Tie]] = {}
    if isinstance(sparsity, Mapping):
        names = [name for tie in ties for name in tie.layers]
        levels = {name: level for key, level in sparsity.items() for name in matched(names, key, "sparsity")}
        for tie in ties:
            if given := [level for name in tie.layers if (level := levels.get(name)) is not None]:
                by_level.setdefault(given[0], []).append(tie)
            else:
                tie.obstacle = tie.obstacle or "no sparsity is given for it"
    else:
        by_level[sparsity] = ties
    targets = {}
    for level, alike in by_level.items():
        share, group = _parse(level)
        chosen = choose(alike, share, distribution, force, LEAST_TO_SERVE)
        targets.update({name: Target(density, group) for name, density in chosen.items()})
    return targets
