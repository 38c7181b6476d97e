"""Settles all that a run will do, and refuses what is wrong, before anything is written."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from squadlab.checkpoints.blueprint import Blueprint
from squadlab.checkpoints.loading import find_checkpoint, load_checkpoint, refuse_code, refuse_contradictions
from squadlab.checkpoints.run_folder import RunFolder
from squadlab.checkpoints.tensors import Arrays
from squadlab.config import Architecture, Config, Sources, pick
from squadlab.data.vectors import Vectors, find_glove, load_vectors
from squadlab.errors import UserError
from squadlab.machine import cache_dir
from squadlab.modules.tables import check_names, relocated, source_files
from squadlab.training.corpus import Corpus
from squadlab.training.flags import Flags, file_flags, layered, preset_flags
from squadlab.training.schedule import Schedule


@dataclass(frozen=True)
class Plan:
    folder: RunFolder
    preset: str
    config: Config
    blueprint: Blueprint
    corpus: Corpus
    schedule: Schedule
    first_weights: Arrays | None  # From --init_from

    def flags(self) -> dict[str, Any]:
        place = {"experiment_name": self.folder.path.name, "train_dir": str(self.folder.path)}
        return {"mode": "train", **place, "preset": self.preset, **self.config.flags()}


def plan_run(
    typed: Flags,
    folder: RunFolder,
    default_data_dir: Path,
    before_tensorflow: Callable[[], None] = lambda: None,
) -> Plan:
    """`typed` holds the flags that the user gave, `preset`, `config` and `trust_code` among them.

    Whatever can be checked without TensorFlow, which takes seconds to import, is checked first.
    """
    saved_flags, saved = folder.saved_run() or ({}, None)
    from_file = file_flags(Path(typed["config"])) if "config" in typed else {}
    preset = typed.get("preset") or from_file.get("preset") or saved_flags.get("preset")
    preset = preset or ("finetune" if "init_from" in typed else "baseline")
    # A resumed run keeps the values that its preset had when it began.
    asked = [{} if preset == saved_flags.get("preset") else preset_flags(preset), from_file, typed]
    start = {"data_dir": str(default_data_dir)} | saved_flags
    sources = _absolute(pick(Sources, layered(start, *asked)))
    named = source_files(pick(Architecture, layered(typed)))
    trust_code = typed.get("trust_code", False)
    check_names(pick(Architecture, layered(*asked)))

    has_progress = saved and folder.has_latest()
    parent_path = Path(sources.init_from) if sources.init_from and not has_progress else None
    if parent_path:
        find_checkpoint(parent_path)
    if not (saved or parent_path):
        _vector_file(sources, pick(Architecture, layered(*asked)))
    corpus = Corpus.read(sources)

    before_tensorflow()
    from squadlab.modules.loading import with_all_settings

    glove_path = Path(sources.glove_path) if sources.glove_path not in ("", "none") else None
    parent = load_checkpoint(parent_path, True, glove_path, Path(sources.data_dir)) if parent_path else None
    base = saved or (parent.blueprint if parent else None)
    inherited = asdict(base.architecture) | asdict(base.reading) if base else {}
    flags = layered(start, inherited, *asked) | asdict(sources)
    if base and "embedding_size" not in typed:
        flags["embedding_size"] = base.architecture.embedding_size
    if sources.glove_path == "none":
        flags |= {"train_vectors": "all", "unknown_vectors": "random"}
    if not saved and not any("max_answer_len" in layer for layer in asked):
        flags["max_answer_len"] = max(corpus.longest_answer(), flags.get("max_answer_len", 0))
    config = Config.of(flags)
    schedule = Schedule(config.training, config.reading.context_len, len(corpus.train))
    if not trust_code:
        refuse_code(source_files(config.architecture) - named)

    architecture = with_all_settings(relocated(config.architecture, Path.resolve))
    if saved:
        refuse_contradictions(saved.architecture, architecture, folder.path)
        blueprint = replace(saved, reading=config.reading)
    else:
        if base:
            # Fine-tuning may train more words' vectors than the first run did.
            more: dict = (
                {} if architecture.train_vectors == "none" else {"train_vectors": architecture.train_vectors}
            )
            refuse_contradictions(replace(base.architecture, **more), architecture, Path(sources.init_from))
        vectors = base.vectors if base else _vectors(sources, architecture, typed.get("embedding_size"))
        words = [*(base.trained_words if base else ()), *corpus.words_to_train(architecture.train_vectors)]
        architecture = replace(architecture, embedding_size=vectors.size)
        blueprint = Blueprint(architecture, config.reading, vectors, tuple(dict.fromkeys(words)))
    config = replace(config, architecture=blueprint.architecture)
    return Plan(folder, preset, config, blueprint, corpus, schedule, parent.weights if parent else None)


def _absolute(sources: Sources) -> Sources:
    """So that a run resumes from any working directory."""
    paths: dict[str, Any] = {
        name: str(Path(value).expanduser().absolute())
        for name, value in asdict(sources).items()
        if isinstance(value, str) and value not in ("", "none")
    }
    return replace(sources, **paths)


def _vector_file(sources: Sources, architecture: Architecture) -> Path | None:
    if sources.glove_path == "none":
        return None
    size = architecture.embedding_size
    path = Path(sources.glove_path) if sources.glove_path else find_glove(Path(sources.data_dir), size)
    if not path:
        raise UserError(
            f"There is no glove.6B.{size}d.txt in {sources.data_dir}. Fetch it with --mode=prepare "
            f"--embedding_size={size}, name other vectors with --glove_path, or use --glove_path=none."
        )
    return path


def _vectors(sources: Sources, architecture: Architecture, typed_size: int | None) -> Vectors:
    path = _vector_file(sources, architecture)
    return load_vectors(path, cache_dir(), typed_size) if path else Vectors.empty(architecture.embedding_size)
