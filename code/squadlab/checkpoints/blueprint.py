"""Everything about a model but its weights. It is written once, beside the weights that change."""

import json
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from squadlab.atomic import write_json
from squadlab.config import Architecture, Reading, pick
from squadlab.data.vectors import Vectors
from squadlab.errors import UserError
from squadlab.modules.tables import check_names, relocated, source_files

FORMAT_VERSION = 1
MODEL_FILE = "model.json"


@dataclass(frozen=True)
class Blueprint:
    architecture: Architecture
    reading: Reading
    vectors: Vectors
    trained_words: tuple[str, ...] = ()

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        if not (folder / MODEL_FILE).exists():  # It is written last, so the rest is whole if it is there.
            self.vectors.save(folder)
            write_json(folder / "trained_words.json", self.trained_words)
            for source in source_files(self.architecture):
                (folder / "modules").mkdir(exist_ok=True)
                shutil.copyfile(source, folder / "modules" / source.name)
        description = {
            "format_version": FORMAT_VERSION,
            "architecture": asdict(relocated(self.architecture, lambda path: Path(path.name))),
            "reading": asdict(self.reading),
        }
        write_json(folder / MODEL_FILE, description, indent=2)

    @classmethod
    def read(cls, folder: Path) -> "Blueprint":
        """Runs no code. Its own modules, if it has any, point at the copies in `folder`."""
        description = read_json(folder / MODEL_FILE, dict)
        version = description.get("format_version")
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise UserError(
                f"{folder} has checkpoint format {version}, and this squadlab reads up to {FORMAT_VERSION}. "
                "Upgrade squadlab."
            )
        try:
            architecture = pick(Architecture, dict(description["architecture"]))
            architecture = relocated(architecture, lambda path: folder.resolve() / "modules" / path.name)
            check_names(architecture)
            reading = pick(Reading, dict(description["reading"]))
        except (KeyError, TypeError, ValueError) as error:
            raise UserError(f"{folder / MODEL_FILE} is damaged: {error}") from error
        return cls(
            architecture, reading, Vectors.open(folder), tuple(read_json(folder / "trained_words.json", list))
        )


def read_json(path: Path, kind: type) -> Any:
    try:
        value = json.loads(path.read_bytes())
    except OSError as error:
        raise UserError(f"Can't read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is damaged, or is not JSON: {error}.") from error
    if not isinstance(value, kind):
        raise UserError(f"{path} should hold one JSON {'object' if kind is dict else 'list'}.")
    return value
