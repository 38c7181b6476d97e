"""Runs one model or an ensemble over passages of any length, in batches of windows."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from squadlab.checkpoints.loading import Checkpoint, PathLike, checkpoint_paths, load_checkpoint
from squadlab.checkpoints.model_spec import ModelSpec
from squadlab.config.settings import Reading, pick
from squadlab.console import interactive, progress_bar
from squadlab.data.batches import Batch, batching_order
from squadlab.data.examples import Example
from squadlab.data.tokens import Text, tokenize
from squadlab.data.windows import Window, central_parts, covering_windows
from squadlab.inference.prediction import Prediction
from squadlab.machine import compiles_loops
from squadlab.nn.sessions import batch_threads
from squadlab.qa_model import QAModel

logger = logging.getLogger(__name__)
BATCH_ROWS, TRANSFORMER_BATCH_ROWS = 32, 6
CHUNK_TOKENS = 2_000_000  # Windows are sorted by length within this many passage tokens, which bounds memory.
LONGEST_QUESTION = 512  # Tokens
DEFAULT_THRESHOLD = 0.5
FEW_KNOWN_WORDS = 0.75  # English models know over 0.85 of an English passage, and about 0.6 of a German one.

Pair = tuple[Text, Text]  # A question and a passage
Progress = Callable[[float], object]  # Is given the questions just done.


@dataclass(frozen=True)
class AttentionMap:
    weights: np.ndarray  # [rows, columns]
    rows: list[str]  # The window's words
    columns: list[str]  # The question's words or, for self-attention, the window's again


class _Output(NamedTuple):
    """One model's, for a window or a whole passage."""

    logits: np.ndarray  # [2, tokens]
    no_answer: float  # A probability


def prediction_model(spec: ModelSpec) -> QAModel:
    return QAModel(
        spec.architecture, spec.vectors, spec.trained_words, spec.pretrained, spec.reading.predict_precision
    )


class Predictor:
    def __init__(self, models: Sequence[QAModel], reading: Reading, checks_language: bool = False) -> None:
        self.models = models
        self.reading = reading
        self._checks_language = checks_language

    @classmethod
    def load(
        cls,
        paths: PathLike | Sequence[PathLike],
        trust_code: bool = False,
        glove_path: Path | None = None,
        changes: Mapping[str, Any] | None = None,
    ) -> "Predictor":
        checkpoints = [load_checkpoint(path, trust_code, glove_path) for path in checkpoint_paths(paths)]
        return cls.of(checkpoints, changes or {})

    @classmethod
    def of(cls, checkpoints: Sequence[Checkpoint], changes: Mapping[str, Any]) -> "Predictor":
        """`changes` replace the checkpoints' `Reading`. An ensemble reads its members' smallest window."""
        readings = [pick(Reading, {**asdict(each.spec.reading), **changes}) for each in checkpoints]
        models, thresholds = [], []
        for checkpoint, reading in zip(checkpoints, readings, strict=True):
            models.append(prediction_model(replace(checkpoint.spec, reading=reading)))
            models[-1].set_weights(checkpoint.weights)
            if checkpoint.spec.architecture.abstain:
                known = reading.no_answer_threshold, float(checkpoint.weights.get("no_answer_threshold", -1))
                thresholds.append(next((each for each in known if each >= 0), DEFAULT_THRESHOLD))
        caps = [reading.max_answer_len for reading in readings]
        shared = Reading(
            context_len=min(reading.context_len for reading in readings),
            question_len=max(reading.question_len for reading in readings),
            decode=readings[0].decode,
            split_unspaced=readings[0].split_unspaced,
            max_answer_len=max(caps) if all(caps) else 0,
            length_penalty=fmean(reading.length_penalty for reading in readings),
            no_answer_threshold=fmean(thresholds) if thresholds else -1.0,
            predict_precision=readings[0].predict_precision,
        )
        return cls(models, shared, checks_language=True)

    def predict_examples(self, examples: Sequence[Example], nested: bool = False) -> Iterator[Prediction]:
        """With a progress bar, which may be `nested` under another."""
        bar = progress_bar(
            interactive(nested), total=len(examples), desc="Answering", unit=" questions", leave=False
        )
        with bar:
            pairs = ((example.question, example.context) for example in examples)
            yield from self.predict(pairs, lambda done: bar.update(min(round(done), len(examples) - bar.n)))

    def predict(self, pairs: Iterable[tuple[str, str]], progress: Progress = int) -> Iterator[Prediction]:
        """A prediction for each (question, passage), in order."""
        tokenized = lru_cache(maxsize=16)(self.tokenize)
        chunk, tokens = [], 0
        for question, context in pairs:
            chunk.append((self._question(question), tokenized(context)))
            tokens += len(chunk[-1][1])
            if tokens >= CHUNK_TOKENS:
                yield from self._predict_chunk(chunk, progress)
                chunk, tokens = [], 0
        yield from self._predict_chunk(chunk, progress)

    def predict_documents(self, question: str, documents: Sequence[Text]) -> list[Prediction]:
        """One for each, but their tokens share one softmax, so that their answers' scores compare."""
        chunk = [(self._question(question), document) for document in documents]
        self._check_language(chunk)
        outputs = [self._read(model, chunk, int) for model in self.models]
        whole = self._combine(chunk[0], [_concatenated(each) for each in outputs])
        parts = np.split(whole.log_probabilities, np.cumsum([len(each) for each in documents])[:-1], axis=1)
        return [replace(whole, passage=d, log_probabilities=p) for d, p in zip(documents, parts, strict=True)]

    def distributions(self, batch: Batch) -> np.ndarray:
        """[B, 2, N]: log-probabilities of start and end within each window, as a teacher gives them."""
        self._checks_language = False
        pairs = [
            (window.question, window.passage.part(window.start, window.stop)) for window in batch.windows
        ]
        found = np.full((len(pairs), 2, batch.context.shape[1]), -np.inf, np.float32)
        for row, prediction in zip(found, self._predict_chunk(pairs, int), strict=True):
            row[:, : len(prediction.passage)] = prediction.log_probabilities
        return found

    def attention(self, prediction: Prediction) -> tuple[Window, dict[str, AttentionMap]]:
        """The first model's, in the best answer's window."""
        model, (first, _) = self.models[0], prediction.spans()[0]
        windows = self._windows(model, prediction.question, prediction.passage)
        window = min(windows, key=lambda each: abs((each.start + each.stop) / 2 - first))
        batch = Batch.of([window], *_lone_widths(model))
        if batch.context.shape == batch.question.shape:  # Only its width tells whose words an axis has.
            batch = Batch.of([window], batch.context.shape[1] + 1, batch.question.shape[1])
        maps = {}
        for name, weights in model.run(model.attention_weights, batch).items():
            columns = window.words if weights.shape[2] == batch.context.shape[1] else window.question.words
            maps[name] = AttentionMap(weights[0, : len(window), : len(columns)], window.words, columns)
        return window, maps

    def tokenize(self, text: str) -> Text:
        return tokenize(text, self.reading.split_unspaced)

    def close(self) -> None:
        for model in self.models:
            model.session.close()

    def _question(self, text: str) -> Text:
        """Of an overlong one, the end is read: a preamble comes first."""
        question, most = self.tokenize(text), max(self.reading.question_len, LONGEST_QUESTION)
        if len(question) > most:
            logger.warning(f"A question has {len(question):,} tokens, and only its last {most} are read.")
        return question.part(max(len(question) - most, 0), len(question))

    def _predict_chunk(self, chunk: list[Pair], progress: Progress) -> Iterator[Prediction]:
        self._check_language(chunk)
        outputs = [self._read(m, chunk, lambda done: progress(done / len(self.models))) for m in self.models]
        return map(self._combine, chunk, zip(*outputs, strict=True))

    def _combine(self, pair: Pair, outputs: Sequence[_Output]) -> Prediction:
        """The mean of the models' distributions."""
        question, passage = pair
        logits = np.stack([output.logits for output in outputs])
        if not logits.size:
            return Prediction(passage, question, np.zeros((2, 0)), self.reading)
        shifted = logits - logits.max(axis=-1, keepdims=True)
        each = shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
        mean = np.logaddexp.reduce(each, axis=0) - np.float32(np.log(len(each)))
        none = [
            o.no_answer for o, model in zip(outputs, self.models, strict=True) if model.no_answer is not None
        ]
        return Prediction(passage, question, mean, self.reading, fmean(none) if none else 0.0)

    def _windows(self, model: QAModel, question: Text, passage: Text) -> list[Window]:
        if not (question and passage):
            return []
        return covering_windows(
            passage, question, model.window_size(passage, question, self.reading.context_len)
        )

    def _read(self, model: QAModel, chunk: list[Pair], progress: Progress) -> list[_Output]:
        """Each token's logits come from the window in which it is most central."""
        groups = [self._windows(model, *pair) for pair in chunk]
        windows = [window for group in groups for window in group]
        outputs = iter(_run_windows(model, windows, lambda done: progress(done * len(chunk) / len(windows))))
        return [
            _concatenated(
                [
                    o._replace(logits=o.logits[:, part])
                    for part, o in zip(central_parts(group), outputs, strict=False)
                ]
                if group
                else []
            )
            for group in groups
        ]

    def _check_language(self, chunk: list[Pair]) -> None:
        """Said once. A short text tells too little."""
        if not self._checks_language:
            return
        passages = dict.fromkeys(passage for _, passage in chunk[:: max(len(chunk) // 20, 1)])
        words = [word for passage in passages for word in islice(filter(str.isalpha, passage.words), 100)]
        if (
            len(words) >= 30
            and (known := max(fmean(map(model.knows, words)) for model in self.models)) < FEW_KNOWN_WORDS
        ):
            self._checks_language = False
            logger.warning(
                f"The model knows only {known:.0%} of this text's words, so its answers may be poor. If "
                "the text is not English, train with a multilingual --pretrained encoder, such as "
                "google-bert/bert-base-multilingual-cased."
            )


def _concatenated(outputs: Sequence[_Output]) -> _Output:
    """A text lacks an answer only as surely as its most promising part does."""
    logits = np.concatenate([np.zeros((2, 0), np.float32), *(output.logits for output in outputs)], axis=1)
    return _Output(logits, min((output.no_answer for output in outputs), default=1.0))


def _run_windows(model: QAModel, windows: list[Window], progress: Progress) -> list[_Output]:
    """Windows of like length share a batch, and each core takes one."""
    rows = TRANSFORMER_BATCH_ROWS if model.pretrained else BATCH_ROWS
    rows, widths = (rows, ()) if len(windows) > 4 else (1, _lone_widths(model))
    order = sorted(
        range(len(windows)), key=lambda i: batching_order(len(windows[i]), len(windows[i].question))
    )
    batches = [order[i : i + rows] for i in range(0, len(order), rows)]

    def run(members: list[int]) -> Iterable[_Output]:
        filled = (members * rows)[:rows] if model.has_rnn else members  # An RNN is compiled for each shape.
        batch = Batch.of([windows[i] for i in filled], *widths)
        if model.no_answer is None:
            return [_Output(logits, 0.0) for logits in model.run(model.logits, batch)]
        logits, odds = model.run([model.logits, model.no_answer], batch)
        return map(_Output, logits, np.exp(-np.logaddexp(0, -odds.astype(float))).tolist())

    outputs: dict[int, _Output] = {}
    threads = batch_threads()
    try:
        for members, results in zip(batches, threads.map(run, batches), strict=True):
            outputs.update(zip(members, results, strict=False))
            progress(len(members))
    finally:
        threads.shutdown(cancel_futures=True)
    return [outputs[i] for i in range(len(windows))]


def _lone_widths(model: QAModel) -> tuple[int, int]:
    """A lone window is padded to these, so that everyday questions all have one shape, compiled once."""
    return (320, 32) if model.has_rnn and compiles_loops() else (0, 0)
