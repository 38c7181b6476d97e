"""What a run shows in TensorBoard."""

from collections.abc import Mapping
from pathlib import Path

import tensorflow.compat.v1 as tf

from squadlab.training.learner import StepReport
from squadlab.training.validation import Scores


class Summaries:
    def __init__(self, folder: Path, graph: tf.Graph, done: int) -> None:
        with graph.as_default():
            self._writer = tf.summary.FileWriter(str(folder), graph, flush_secs=20)
        # Tells TensorBoard to forget the steps that a killed run took after its last checkpoint.
        self._writer.add_session_log(tf.SessionLog(status=tf.SessionLog.START), done + 1)

    def add_step(self, step: int, report: StepReport) -> None:
        scalars = {
            "QAModel/loss/loss": report.loss,
            "QAModel/loss/loss_start": report.loss_start,
            "QAModel/loss/loss_end": report.loss_end,
            "optimizer/learning_rate": report.learning_rate,
            "optimizer/gradient_norm": report.gradient_norm,
            "speed/examples_per_second": report.examples / report.seconds,
        }
        self._add_scalars(step, scalars)

    def add_scores(self, step: int, train: Scores, dev: Scores) -> None:
        self._add_scalars(step, {"train/F1": train.f1, "train/EM": train.exact_match})
        self._add_scalars(step, {"dev/F1": dev.f1, "dev/EM": dev.exact_match, "dev/loss": dev.loss})

    def _add_scalars(self, step: int, scalars: Mapping[str, float]) -> None:
        values = [tf.Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items()]
        self._writer.add_summary(tf.Summary(value=values), step)

    def close(self) -> None:
        self._writer.close()
