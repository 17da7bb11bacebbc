"""What Hugging Face's Trainer and checkpoints need."""

import sys
from collections import OrderedDict
from typing import Any

import transformers
from torch import nn
from torch.optim import Optimizer

from .._sparse import Error
from ._checkpoint import load_state_dict
from ._schedules import Schedule
from ._state import LAYOUT
from ._trainee import layer_of


class TrainerCallback(transformers.TrainerCallback):  # type: ignore[misc]
    """Runs `schedule_class(model, optimizer, *args, **options)` in a Trainer, and resumes it with the Trainer."""

    def __init__(self, schedule_class: type[Schedule], *args: Any, **options: Any) -> None:
        if not (isinstance(schedule_class, type) and issubclass(schedule_class, Schedule)):
            raise TypeError(f"TrainerCallback takes the class GMP, SET or RigL, not {schedule_class!r}")
        self._kind, self._args, self._options = schedule_class, args, options
        self.schedule: Schedule | None = None
        # In the Trainer's own state, which it saves as JSON in every checkpoint. Other callbacks have other layers.
        self._key = f"spillway {schedule_class.__name__} {options.get('include')} {options.get('exclude')}"

    def on_init_end(self, args: Any, state: Any, control: Any, model: nn.Module, **_: Any) -> None:
        """The Trainer saves some models' keys under other names, and then skips those when it loads."""
        if "transformers.core_model_loading" in sys.modules:
            model.register_load_state_dict_pre_hook(rename_saved_keys)

    def on_train_begin(self, args: Any, state: Any, control: Any, model: nn.Module, optimizer: Any, **_: Any) -> None:
        if args.fsdp or args.deepspeed:
            raise Error("a sharded model's patterns can't change. Train it under DDP, or call sparsify beforehand")
        # Accelerate's wrapper has no state of its own.
        optimizer = getattr(optimizer, "optimizer", optimizer)
        saved = state.stateful_callbacks.get(self._key)
        self.schedule = self._start(model, optimizer) if saved is None else self._resume(model, optimizer, saved)
        self._record(state)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        assert self.schedule is not None
        self.schedule.step()
        self._record(state)

    def _start(self, model: nn.Module, optimizer: Optimizer) -> Schedule:
        kind: Any = self._kind
        schedule: Schedule = kind(model, optimizer, *self._args, **self._options)
        return schedule

    def _resume(self, model: nn.Module, optimizer: Optimizer, saved: dict[str, Any]) -> Schedule:
        """The Trainer has loaded the weights into dense layers, and the state of sparse ones into the optimizer. Both
        are set aside while the schedule swaps the layers."""
        loaded, moments = model.state_dict(), optimizer.state_dict()
        weights: Any = OrderedDict((name + ".weight", loaded[name + ".weight"].clone()) for name in saved["layouts"])
        weights._metadata = {name: {LAYOUT: layout} for name, layout in saved["layouts"].items()}
        del loaded
        optimizer.state.clear()
        schedule = self._start(model, optimizer)
        load_state_dict(model, weights, strict=False)
        for name, (entries, _) in saved["layouts"].items():
            if model.get_submodule(name).entries != entries:
                raise Error(
                    f"the Trainer did not load {name}. Give the callback to the constructor of a Trainer with a model"
                )
        optimizer.load_state_dict(moments)
        schedule.load_state_dict(saved["state"])
        return schedule

    def _record(self, state: Any) -> None:
        assert self.schedule is not None
        layouts = {tie.name: (layer_of(tie).entries, layer_of(tie).block) for tie in self.schedule._trainee.ties}
        state.stateful_callbacks[self._key] = {"state": self.schedule.state_dict(), "layouts": layouts}


def rename_saved_keys(model: nn.Module, state: dict[str, Any], prefix: str = "", *_: Any) -> None:
    """Gives the keys that `save_pretrained` renamed the model's own names. It serves as a hook on loading."""
    modules = {name for name, _ in model.named_modules(remove_duplicate=False)}
    strangers = [key for key in state if key.rpartition(".")[0] not in modules]
    if prefix or not strangers or not isinstance(model, transformers.PreTrainedModel):
        return
    from transformers.conversion_mapping import get_model_conversion_mapping
    from transformers.core_model_loading import WeightRenaming, rename_source_key

    renamings = [each for each in get_model_conversion_mapping(model) if isinstance(each, WeightRenaming)]
    state.update({rename_source_key(key, renamings, [])[0]: state.pop(key) for key in strangers})
