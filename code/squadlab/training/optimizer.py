"""Applies gradients: clipping, Adam or Muon, lazy updates of embedding tables, and weight averaging."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from squadlab.config.settings import Training
from squadlab.nn.backend import tf
from squadlab.nn.sessions import usable_precision
from squadlab.nn.variables import initialize
from squadlab.qa_model import QAModel, Weights
from squadlab.training.parameter_groups import ParameterGroup

BETA1, EPSILON, MUON_MOMENTUM = 0.9, 1e-8, 0.95


class Optimizer:
    """Its state is in `slots`, named VARIABLE/SLOT. The step and the learning rate are fed.

    `dense` has each variable's gradient. For one that is only gathered from, `tables` has rows and values.
    """

    def __init__(
        self,
        model: QAModel,
        dense: Mapping[tf.Variable, tf.Tensor],
        tables: Mapping[tf.Variable, tuple[tf.Tensor, tf.Tensor]],
        groups: Mapping[str, ParameterGroup],
        training: Training,
    ) -> None:
        self._model = model
        self._groups = groups
        self._training = training
        self.slots: dict[str, tf.Variable] = {}
        self._averaged_names: list[str] = []
        with model.graph.as_default(), tf.name_scope("optimizer"):
            self._learning_rate = tf.placeholder(tf.float32, [], "learning_rate")
            self._step = tf.placeholder(tf.float32, [], "step")
            self._build_graph(dense, {table: _sum_repeats(*rows) for table, rows in tables.items()})
            # Copies made in the graph reuse the memory that steps leave free. A fetched variable takes more.
            self._state = {k: tf.raw_ops.DeepCopy(x=v) for k, v in (model.variables | self.slots).items()}

    def _build_graph(
        self,
        dense: Mapping[tf.Variable, tf.Tensor],
        tables: Mapping[tf.Variable, tuple[tf.Tensor, tf.Tensor]],
    ) -> None:
        training = self._training
        self._powers = BETA1**self._step, training.adam_beta2**self._step
        self._average_fraction = 1 - tf.minimum(training.average_decay, (1 + self._step) / (10 + self._step))
        self._gradient_norm = tf.global_norm([*dense.values(), *(values for _, values in tables.values())])
        limit = training.max_gradient_norm
        scale = limit / tf.maximum(self._gradient_norm, limit) if limit else 1.0
        updated = [self._update(variable, gradient * scale) for variable, gradient in dense.items()]
        lazy = [self._lazy_adam(table, rows, values * scale) for table, (rows, values) in tables.items()]
        with tf.control_dependencies(lazy):
            self._parameter_norm = tf.global_norm(updated or [tf.zeros([])])

    def _learning_rate_of(self, variable: tf.Variable) -> tf.Tensor:
        return self._learning_rate * self._groups[variable.op.name].lr_multiplier

    def _update(self, variable: tf.Variable, gradient: tf.Tensor) -> tf.Tensor:
        """Updates a variable and its moving average, and returns its new value."""
        group = self._groups[variable.op.name]
        is_matrix = variable.shape.rank == 2 and min(variable.shape) >= 16
        decays = group.weight_decay and is_matrix
        shrunk = (
            [variable.assign(variable * (1 - self._learning_rate_of(variable) * group.weight_decay))]
            if decays
            else []
        )
        with tf.control_dependencies(shrunk):
            step = (self._muon if group.optimizer == "muon" and is_matrix else self._adam)(variable, gradient)
        with tf.control_dependencies([step]):
            value = variable.read_value()
        if not self._training.average_decay:
            return value
        self._averaged_names.append(variable.op.name)
        average = self._slot(variable, "average")
        with tf.control_dependencies(
            [average.assign_add(self._average_fraction * (value - average), read_value=False)]
        ):
            return tf.identity(value)

    def _adam(self, variable: tf.Variable, gradient: tf.Tensor) -> tf.Operation:
        return tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=self._slot(variable, "mean").handle,
            v=self._slot(variable, "square").handle,
            beta1_power=self._powers[0],
            beta2_power=self._powers[1],
            lr=self._learning_rate_of(variable),
            beta1=BETA1,
            beta2=self._training.adam_beta2,
            epsilon=EPSILON,
            grad=gradient,
        )

    def _lazy_adam(self, table: tf.Variable, rows: tf.Tensor, gradient: tf.Tensor) -> tf.Operation:
        """Adam on the rows in this step alone."""
        beta2 = self._training.adam_beta2
        means, squares = self._slot(table, "mean"), self._slot(table, "square")
        mean = BETA1 * tf.gather(means, rows) + (1 - BETA1) * gradient
        square = beta2 * tf.gather(squares, rows) + (1 - beta2) * tf.square(gradient)
        rate = self._learning_rate_of(table) * tf.sqrt(1 - self._powers[1]) / (1 - self._powers[0])
        return tf.group(
            tf.raw_ops.ResourceScatterUpdate(resource=means.handle, indices=rows, updates=mean),
            tf.raw_ops.ResourceScatterUpdate(resource=squares.handle, indices=rows, updates=square),
            tf.raw_ops.ResourceScatterSub(
                resource=table.handle, indices=rows, updates=rate * mean / (tf.sqrt(square) + EPSILON)
            ),
        )

    def _muon(self, variable: tf.Variable, gradient: tf.Tensor) -> tf.Operation:
        """Jordan et al.'s Muon: Nesterov momentum, orthogonalised, and scaled to the size of Adam's steps."""
        slot = self._slot(variable, "mean")
        momentum = MUON_MOMENTUM * slot + gradient
        direction = orthogonalised(
            gradient + MUON_MOMENTUM * momentum, usable_precision(self._training.precision)
        )
        step = self._learning_rate_of(variable) * 0.2 * max(variable.shape) ** 0.5 * direction
        return tf.group(slot.assign(momentum, read_value=False), variable.assign_sub(step, read_value=False))

    def _slot(self, variable: tf.Variable, name: str) -> tf.Variable:
        with tf.control_dependencies(None):
            # TensorFlow would fold `tf.zeros` into a constant, and keep two more copies of every slot.
            slot = tf.Variable(
                tf.raw_ops.ZerosLike(x=variable), trainable=False, name=name, use_resource=True
            )
        self.slots[f"{variable.op.name}/{name}"] = slot
        return slot

    def restore(self, arrays: Weights) -> None:
        """Restores the state in `arrays`. Other slots start from zero, and averages from the parameters."""
        averaged = {f"{name}/average": self._model.variables[name] for name in self._averaged_names}
        initialize(self._model.session, self.slots, {**self._model.session.run(averaged), **arrays})

    def apply(
        self, step: int, learning_rate: float, gradients: Mapping[tf.Tensor, np.ndarray]
    ) -> tuple[float, float]:
        """Applies step number `step`, counted from 1, and returns the gradient norm and the parameter norm.

        `gradients` may be empty, or hold values to use in place of the gradients' tensors.
        """
        feed = {self._learning_rate: learning_rate, self._step: step, **gradients}
        gradient_norm, parameter_norm = self._model.session.run(
            [self._gradient_norm, self._parameter_norm], feed
        )
        return float(gradient_norm), float(parameter_norm)

    def state(self) -> Weights:
        return self._model.session.run(self._state)

    def prediction_weights(self) -> Weights:
        averages = {name: self._state[f"{name}/average"] for name in self._averaged_names}
        return self._model.session.run({name: self._state[name] for name in self._model.variables} | averages)


def orthogonalised(matrix: tf.Tensor, precision: str) -> tf.Tensor:
    """Five Newton-Schulz steps, which bring every singular value close to 1."""
    tall = matrix.shape[0] > matrix.shape[1]
    x = tf.transpose(matrix) if tall else matrix
    x = tf.cast(x * tf.rsqrt(2 * tf.nn.l2_loss(x) + 1e-20), precision)
    identity = tf.eye(int(x.shape[0]), dtype=precision)
    linear, constant = -4.775 * identity, 3.4445 * identity
    for _ in range(5):
        gram = tf.matmul(x, x, transpose_b=True)
        x = tf.matmul(constant + tf.matmul(gram, linear + 2.0315 * gram), x)
    x = tf.cast(x, tf.float32)
    return tf.transpose(x) if tall else x


def _sum_repeats(rows: tf.Tensor, values: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    distinct, places = tf.unique(rows)
    return distinct, tf.unsorted_segment_sum(values, places, tf.size(distinct))
