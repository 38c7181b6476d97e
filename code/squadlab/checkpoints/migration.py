"""Everything that only the runs, checkpoints and sweeps of formats 1 and 2 need."""

import json
import re
import zlib
from collections.abc import Collection, Mapping, Sequence, Set
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from squadlab.atomic import read_json
from squadlab.checkpoints.trained_on import NO_RECORD, TRAINED_ON_FILE, TrainedOn
from squadlab.config.merging import read_flags
from squadlab.config.settings import FIELDS, Architecture, Config, Setting, Sources
from squadlab.data.examples import Example
from squadlab.data.holdout import in_fixed_order
from squadlab.data.questions.sets import split_paths
from squadlab.data.splits import SplitRule, Splits, checksum
from squadlab.errors import UserError
from squadlab.pretrained.families import FAMILIES

SWEEP_QUESTIONS = "the questions' checksum"  # A key of a sweep's identity since format 2
FORMAT_2_ENCODERS = ("cross-encoder/ms-marco-MiniLM-L12-v2", "FacebookAI/roberta-base")  # In its presets
_CHANGED = TrainedOn(unknown="Its training questions have moved or changed.")
_UNPROVEN = TrainedOn(unknown="The model that it learnt from may have been replaced since.")


class _Format2Rule(SplitRule):
    """Only a title keeps questions together, and --max_examples takes the first rows of every file."""

    def articles(self, examples: list[Example], to_validate: bool) -> tuple[list[Example], str]:
        if to_validate and len({example.context for example in examples}) == 1:
            return [replace(example, article=example.question) for example in examples], "question"
        if to_validate and len({example.article for example in examples}) == 1:
            return [replace(example, article=example.context) for example in examples], "passage"
        return examples, "article"

    def order(self, examples: Sequence[Example]) -> list[str]:
        return in_fixed_order(examples)

    def limited(self, splits: Splits, count: int, seed: int) -> Splits:
        train, validation, for_threshold = splits.train, splits.validation, splits.for_threshold
        splits = replace(splits, train=train[:count], pool=train[:count])
        return replace(splits, validation=validation[:count], for_threshold=for_threshold[:count])

    def without(self, splits: Splits, trained: Set[str]) -> Splits:
        return splits


class _Format1Rule(_Format2Rule):
    """An untitled passage is named by its place in the file, and held out by that name."""

    def articles(self, examples: list[Example], to_validate: bool) -> tuple[list[Example], str]:
        numbers = {context: n for n, context in enumerate(dict.fromkeys(e.context for e in examples), 1)}
        named = [
            replace(e, article=f"passage-{numbers[e.context]}") if e.article == e.context else e
            for e in examples
        ]
        return super().articles(named, to_validate)


def split_rule(sources: Sources) -> SplitRule:
    return {1: _Format1Rule, 2: _Format2Rule}.get(sources.split_version, SplitRule)()


def old_settings(architecture: Architecture, version: int) -> dict[str, Setting]:
    """Returns the module settings under which a model of that format behaves as it did."""
    learnt_last_token = version == 1 and architecture.attention == "bifocal"
    return {"bifocal.end_states": False} if learnt_last_token else {}


def migrated_encoder(description: dict[str, Any]) -> dict[str, Any]:
    """A resumed run keeps its `encoder.json`, so the file's contents tell its format."""
    return (
        description
        if "config" in description
        else description | {"config": _config_of_format_2(description["sizes"])}
    )


def _config_of_format_2(sizes: dict[str, Any]) -> dict[str, Any]:
    """Format 2 kept only the sizes. Its RoBERTa is a BERT with one segment, and no unused positions."""
    kind = "bert" if sizes["segments"] else "distilbert"
    family: Any = FAMILIES[kind]
    keys = (
        family.layers_key,
        *family.size_keys,
        "max_position_embeddings",
        "type_vocab_size",
        "layer_norm_eps",
    )
    names = "layers", "hidden_size", "heads", "inner_size", "positions", "segments", "epsilon"
    return {"model_type": kind} | {key: sizes[name] for key, name in zip(keys, names, strict=True)}


def migrated_evaluations(run: Path, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Converts format 2's keys, which end in a checksum, if they match the run's last reading settings."""
    if not (any("-" in row["key"] for row in rows) and (run / "model.json").exists()):
        return rows
    reading = read_json(run / "model.json", dict).get("reading", {})
    text = f"Reading({', '.join(f'{name}={value!r}' for name, value in reading.items())})"
    end = f"-{zlib.crc32(text.encode()):08x}"
    return [
        row | {"key": row["key"].removesuffix(end), "reading": reading} if row["key"].endswith(end) else row
        for row in rows
    ]


def sweep_version(identity: Mapping[str, str]) -> int:
    return 3 if "--split_version" in identity else 2 if SWEEP_QUESTIONS in identity else 1


def is_older_sweep(identity: Mapping[str, str]) -> bool:
    return sweep_version(identity) < 3


def old_sweep_start(began: Mapping[str, str], chosen: Collection[str]) -> dict[str, Any]:
    """The flags that an older sweep needs before anything is loaded. `chosen` are the user's own."""
    version = sweep_version(began)
    flags: dict[str, Any] = {"split_version": version} | ({"split_unspaced": False} if version == 1 else {})
    if "--holdout_articles" in began and "holdout_articles" not in chosen:
        flags["holdout_articles"] = json.loads(began["--holdout_articles"])
    # It stored only the last part of its transformer's name. Unless a parent gave that, a preset did.
    if not {"pretrained", "init_from"} & {*chosen}:
        for name in FORMAT_2_ENCODERS:
            if began.get("--pretrained") == json.dumps(Path(name).name):
                flags["pretrained"] = name
    return flags


def old_sweep_flags(
    began: Mapping[str, str], now: Mapping[str, str], left: Collection[str]
) -> dict[str, Any]:
    """Returns the stored values that today's defaults, presets or parents would change, except `left`.

    A file can't be taken from them, since only its name was stored.
    """
    return {
        name: json.loads(value)
        for key, value in began.items()
        if (name := key.removeprefix("--")) in FIELDS.keys() - left
        and now.get(key, value) != value
        and ".py:" not in value
    }


def old_sweep_settings(began: Mapping[str, str], architecture: Architecture) -> dict[str, Setting]:
    """Returns the module settings that make a new trial comparable with an older sweep's trials."""
    stored = {k.removeprefix("--set "): json.loads(v) for k, v in began.items() if k.startswith("--set ")}
    return stored | old_settings(architecture, sweep_version(began))


def old_sweep_identity(validation: Sequence[Example]) -> dict[str, str]:
    """Format 1 identified a sweep's validation questions only by their text, in order."""
    questions = "\n".join(example.question for example in validation).encode(errors="replace")
    return {"the held-out questions' checksum": str(zlib.crc32(questions))}


def migrated_flags(run: Path, flags: dict[str, Any]) -> dict[str, Any]:
    if "split_version" in flags:
        return flags
    return flags | {"split_version": 1 if _old_state(run).get("untitled_by_position", True) else 2}


def migrated_state(run: Path) -> dict[str, Any]:
    """The contents of `resume.json`, which format 1 lacks."""
    return {name: value for name, value in _old_state(run).items() if name != "untitled_by_position"}


def finished_by_its_log(log: Path, step: int) -> bool:
    """Older runs recorded this only in the log. If there is no log, the run is accepted as it is."""
    text = log.read_bytes() if log.is_file() else b""
    began = re.search(rb"(Starting|Resuming) in ", text)
    return not began or bool(re.search(rb"[Ff]inished at step %d\b" % step, text))


def last_evaluation_of_format_1(run: Path, step: int) -> int:
    """Finds the last evaluation of a format 1 run, which has no `metrics.jsonl`."""
    return step - step % _old_config(run).training.eval_every if (run / "flags.json").exists() else step


def _old_state(run: Path) -> dict[str, Any]:
    return read_json(run / "resume.json", dict) if (run / "resume.json").exists() else {}


def _old_config(run: Path) -> Config:
    return Config.of(migrated_flags(run, read_flags(run / "flags.json")))


def _old_splits(config: Config) -> Splits | None:
    """Reads the splits from the recorded files, or returns None if they are gone. Dev may be missing."""
    sources = replace(config.sources, dev_path=config.sources.train_path)
    try:
        return Splits.read(sources, config.architecture.abstain, rule=split_rule(sources))
    except UserError:
        return None


def _is_untouched(run: Path, splits: Splits) -> bool:
    """Whether the training files are still those that the run began with, to judge by their times."""
    try:
        first = json.loads((run / "history.jsonl").read_bytes().partition(b"\n")[0])
        began = datetime.fromisoformat(first["time"]).timestamp()
        paths = split_paths(splits.train_origin)
        stats = [stat for path in paths for stat in (path.stat(), path.lstat())]
    except (OSError, ValueError, KeyError, TypeError):
        return False
    # The starter's token files come in fours, so one of them can't vouch for the questions.
    if any(path.is_dir() or path.with_suffix(".span").exists() for path in paths):
        return False
    if any(stat.st_mtime >= began for stat in stats):
        return False
    if all(stat.st_ctime < began for stat in stats):
        return True
    # A file that was moved or copied here keeps its age, and so may be another one.
    log = (run / "log.txt").read_bytes() if (run / "log.txt").is_file() else b""
    return set(re.findall(rb"Training on (\d+) questions", log)) == {b"%d" % len(splits.train)}


def has_corrected_labels(run: Path, questions: str) -> bool:
    """Whether this checksum differs from an older run's only because its files are read correctly now."""
    splits = None if (run / TRAINED_ON_FILE).exists() else _old_splits(_old_config(run))
    return bool(splits and checksum(splits.train) == questions and _is_untouched(run, splits))


def questions_of_format_1(run: Path, sources: Sources) -> str:
    """Format 1 kept no checksum, so this reads the recorded files, if they still exist."""
    config = _old_config(run)
    splits = None if config.sources == sources else _old_splits(config)
    return checksum(splits.train) if splits else ""


def recovered_trained_on(model: Path, visited: Set[Path] = frozenset()) -> TrainedOn:
    """Older formats kept no digests, but format 2's checksum can show that the files are unchanged."""
    run = (model.parent if model.name == "best_checkpoint" else model).resolve()
    if (model / TRAINED_ON_FILE).exists():
        return TrainedOn.read(model)
    if run in visited or not (run / "resume.json").exists():
        return NO_RECORD
    try:
        config, recorded = _old_config(run), _old_state(run).get("questions")
    except UserError:
        return NO_RECORD
    found, splits = _CHANGED, _old_splits(config)
    if splits and (checksum(splits.train) == recorded or recorded and _is_untouched(run, splits)):
        found = TrainedOn.of(splits.train)
    # Nothing proves that these are still the same models, but leaving their questions out is the safer error.
    for origin in filter(None, [config.sources.init_from, *config.sources.teacher.split(",")]):
        found = found | recovered_trained_on(Path(origin), visited | {run}) | _UNPROVEN
    return found
