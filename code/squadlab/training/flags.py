"""Which value each flag takes: a default, a saved model's, a preset's, an earlier run's, or the one typed."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from squadlab.checkpoints.blueprint import read_json
from squadlab.config import FIELDS, Architecture, checked, pick
from squadlab.errors import UserError
from squadlab.modules.tables import TABLES, chosen, label
from squadlab.presets import PRESETS

Flags = Mapping[str, Any]
_LENGTHS = ("num_epochs", "max_steps")
_STARTER_ONLY = (
    "mode",
    "gpu",
    "experiment_name",
    "train_dir",
    "ckpt_load_dir",
    "json_in_path",
    "json_out_path",
)


def preset_flags(name: str) -> Flags:
    if name not in PRESETS:
        raise UserError(f"There is no preset {name!r}. Choose from {', '.join(PRESETS)}.")
    return PRESETS[name]


def file_flags(path: Path) -> Flags:
    """The settings in a `flags.json`, ours or the starter's."""
    flags = read_json(path / "flags.json" if path.is_dir() else path, dict)
    if unknown := sorted(set(flags) - {*FIELDS, *_STARTER_ONLY, "preset"}):
        raise UserError(f"{path} sets {unknown[0]!r}, which is not a flag of training.")
    return flags


def layered(*layers: Flags) -> dict[str, Any]:
    """Later layers win. A layer that gives a length replaces both of the earlier ones."""
    flags: dict[str, Any] = {}
    for layer in layers:
        layer = {name: checked(FIELDS[name], value) for name, value in layer.items() if name in FIELDS}
        inherited = flags.pop("set", {})
        if any(name in layer for name in _LENGTHS):
            flags |= dict.fromkeys(_LENGTHS, 0)
        flags |= layer
        # A module's settings leave with it.
        owners = {*TABLES, *(label(name) for _, name in chosen(pick(Architecture, flags)))}
        flags["set"] = {k: v for k, v in inherited.items() if k.partition(".")[0] in owners} | layer.get(
            "set", {}
        )
    return flags
