"""The schedule directive, for the Funcs, Pipelines and Generators of Halide's own wheel."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

import halide as hl

from . import _halide
from ._halide import MemoryPlan, Tuning, release_pools, runtime_library, use_tuning

__all__ = [
    "Generator",
    "Global",
    "GlobalContiguous",
    "GlobalInterleaved",
    "MemoryPlan",
    "Tuning",
    "enable",
    "explain",
    "release_pools",
    "runtime_library",
    "tune",
    "use_tuning",
]

Global = hl.MemoryType(_halide.GLOBAL)
GlobalContiguous = hl.MemoryType(_halide.GLOBAL_CONTIGUOUS)
GlobalInterleaved = hl.MemoryType(_halide.GLOBAL_INTERLEAVED)

_OPTIONS = [name for name in dir(_halide.Options) if not name.startswith("_")]
_KERNEL_OPTIONS = ("max_slots", "shared_limit", "max_threads")


def _set_kernels(options: _halide.Options, kernels: Mapping[hl.Func | str, Mapping[str, int]]) -> None:
    for func, given in kernels.items():
        if unknown := set(given).difference(_KERNEL_OPTIONS):
            raise ValueError(f"a kernel has no option {unknown.pop()!r}, only {', '.join(_KERNEL_OPTIONS)}")
        name = func.name() if isinstance(func, hl.Func) else func
        _halide.set_kernel(options, name, *(given.get(option, 0) for option in _KERNEL_OPTIONS))


def _options_from(given: Mapping[str, Any]) -> _halide.Options:
    options = _halide.Options()
    for name, value in given.items():
        if name not in (*_OPTIONS, "kernels"):
            raise TypeError(f"there is no option {name!r}, only {', '.join(_OPTIONS)}, kernels")
        try:
            _set_kernels(options, value) if name == "kernels" else setattr(options, name, value)
        except (AttributeError, TypeError):
            raise TypeError(f"the option {name} can't be {value!r}") from None
    return options


def enable(func_or_pipeline: hl.Func | hl.Pipeline, **options: Any) -> None:
    """Adds the lowering pass. Call it once, after scheduling. The options are the fields of `spillway::Options`."""
    _halide.enable(func_or_pipeline, _options_from(options))


def explain(
    func_or_pipeline: hl.Func | hl.Pipeline, target: hl.Target | str, device: Literal["h100", "query"] = "h100"
) -> MemoryPlan:
    """Where each Func will live and why: on an H100, or on the device that JIT code for `target` would run on."""
    if device not in ("h100", "query"):
        raise ValueError(f"the device must be 'h100' or 'query', not {device!r}")
    target = hl.Target(target) if isinstance(target, str) else target
    return _halide.explain(func_or_pipeline, target, device == "query")


def tune(call: Callable[[], object], progress: Callable[[int, int], None] | None = None) -> Tuning:
    """Runs `call` under each choice of slots, shared memory and threads. The process then uses the fastest.

    `progress` is told after each call how many there have been, and how many choices are still being compared.
    """

    def run() -> int:
        call()
        return 0

    return _halide.tune(run, progress)


def _parse(name: str, text: str) -> int | bool:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if not text.lstrip("-").isdigit():
        raise ValueError(f"spillway_{name} must be true, false or an integer, not {text!r}")
    return int(text)


class Generator(hl.Generator):  # type: ignore[misc]
    """A `halide.Generator` with Spillway enabled. Programs that call its libraries link `runtime_library`.

    `spillway_options` holds what `enable` takes. The build can override each, as `spillway_max_slots=4`.
    """

    spillway_options: Mapping[str, Any] = {}

    # All are strings, since Halide would read the text "false" as True. An empty one was not given.
    spillway_enable = hl.GeneratorParam("true")
    spillway_explain = hl.GeneratorParam("")
    spillway_max_slots = hl.GeneratorParam("")
    spillway_max_pool_bytes = hl.GeneratorParam("")
    spillway_shared_limit = hl.GeneratorParam("")
    spillway_automatic_spill = hl.GeneratorParam("")
    spillway_adopt_heap = hl.GeneratorParam("")
    spillway_max_threads = hl.GeneratorParam("")
    spillway_launch_bounds = hl.GeneratorParam("")
    spillway_kernels = hl.GeneratorParam("")

    def _build_pipeline(self) -> hl.Pipeline:
        pipeline = super()._build_pipeline()
        given = {name: _parse(name, text) for name in _OPTIONS if (text := getattr(self, f"spillway_{name}"))}
        options = _options_from({**self.spillway_options, **given})
        _halide.set_kernel_options(options, self.spillway_kernels)
        is_on = bool(_parse("enable", self.spillway_enable))
        _halide.enable_generated(pipeline, self.target(), self.autoscheduler(), is_on, options, self.spillway_explain)
        return pipeline
