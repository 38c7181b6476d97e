"""The training loop: step, evaluate, save, and stop at the right time."""

import errno
import logging
import math
from collections.abc import Callable
from contextlib import ExitStack, closing

import numpy as np
from tqdm import tqdm

from squadlab.checkpoints.locks import locked_run
from squadlab.console import interactive, logging_to, progress_bar
from squadlab.errors import RunFailed, UserError
from squadlab.inference.predictor import Predictor
from squadlab.qa_model import Weights
from squadlab.signals import on_first_signal
from squadlab.training.data_parallel import Chief
from squadlab.training.distributed import Workers
from squadlab.training.log_messages import log_end, log_start
from squadlab.training.plan import Plan
from squadlab.training.request import load_parent
from squadlab.training.resume import AFFECT_WEIGHTS
from squadlab.training.step import StepReport, TrainStep
from squadlab.training.summaries import Summaries
from squadlab.training.validation import Best, Scores, Validator
from squadlab.training.warm_start import weights_that_fit

logger = logging.getLogger(__name__)


class Trainer:
    """`on_evaluation(step, scores)` is called after each evaluation, and may end the run by raising."""

    def __init__(
        self,
        plan: Plan,
        on_evaluation: Callable[[int, Scores], None] = lambda *_: None,
        workers: Workers | None = None,
        show_bar: bool = False,
        scores_at_stop: bool = True,
    ) -> None:
        self._plan = plan
        self._training = plan.config.training
        self._folder = plan.folder
        self._on_evaluation = on_evaluation
        self._workers = workers or Workers()
        self._show_bar = show_bar or interactive()
        self._scores_at_stop = scores_at_stop
        self._chief = Chief(plan, self._workers)
        self.step = self._saved_step = 0
        self._smoothed_loss = math.nan
        self._seconds = math.nan if plan.state.seconds is None else plan.state.seconds
        self.best: Best | None = None
        self.stop_signal = 0

    def run(self) -> None:
        try:
            with locked_run(self._folder.path), ExitStack() as stack:
                self._validator = stack.enter_context(closing(Validator(self._plan)))
                if self._has_work():
                    self._train(stack)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise RunFailed(f"The disk of {self._folder.path} is full. Make room and run again.") from error
        self._chief.stop_workers(self.stop_signal)

    def _has_work(self) -> bool:
        self.step = self._saved_step = self._folder.step
        best_step = self._folder.best_step
        if best_step and (scores := self._validator.recorded(best_step)):
            self.best = Best(best_step, scores)
        if not self._finished():
            return True
        how = "--patience" if self._stalled() else "--num_epochs or --max_steps"
        if changed := [name for name in self._plan.changes if name.lstrip("-") in AFFECT_WEIGHTS]:
            raise UserError(
                f"{changed[0]} changes {self._plan.changes[changed[0]]}, but the run in {self._folder.path} "
                f"has no step left after {self.step} to take with it. Train in a new folder, or raise {how}."
            )
        if self.best and self._validator.recorded(self.step):
            if self._folder.unfinished:  # It was killed as it ended.
                self._folder.record(finished=True)
            logger.info(
                f"The run in {self._folder.path} finished at step {self.step}. To go on, raise {how}."
            )
            return False
        return True

    def _train(self, stack: ExitStack) -> None:
        plan, total = self._plan, self._plan.schedule.total_steps
        self._train_step = stack.enter_context(closing(TrainStep(plan, self._workers)))
        afresh = self._restore()
        self._folder.begin(plan.flags(), plan.spec, plan.state)
        self._folder.drop_provisional_best()
        stack.enter_context(logging_to(self._folder.log_path))
        stack.enter_context(on_first_signal(lambda number: setattr(self, "stop_signal", number)))
        log_start(plan, self._train_step, self.step, afresh)
        graph, split = self._train_step.model.graph, self._validator.split
        summaries = Summaries(self._folder.path, graph, plan.flags(), self.step, split)
        self._summaries = stack.enter_context(closing(summaries))
        self._score_the_best_again()
        if not self._validator.recorded(self.step):
            if self.step and self._evaluates():
                self._evaluate()
            elif not self.step and plan.config.sources.init_from:
                self._score_the_parent()
        bar = progress_bar(self._show_bar, initial=self.step, total=total, unit="step", smoothing=0.02)
        with bar:
            while not (self._finished() or self.stop_signal):
                self._take_step(bar)
                if self._evaluates():
                    self._evaluate()
                elif self._validator.curve_every and self.step % self._validator.curve_every == 0:
                    self._add_to_curve()
                if self.step % self._training.save_every == 0:
                    self._save()
        self._save()
        if self._finished() and self.best:
            self._folder.record(finished=True)
            log_end(plan, self._validator, self.step, self.best, self._stalled())
        else:
            self._score_at_stop()
            logger.info(f"Stopped and saved at step {self.step}. Run the same command to resume.")

    def _restore(self) -> list[str]:
        """Returns the variables of a fine-tuned model that have to be initialised from scratch."""
        model, first_weights = self._train_step.model, self._plan.first_weights
        if self.step:
            state = self._folder.latest()
            self._train_step.restore(state)
            self._smoothed_loss = float(state["smoothed_loss"])
            return []
        fitting, parent = weights_that_fit(first_weights, model), self._plan.config.sources.init_from
        if parent and not fitting:
            raise UserError(f"No parameter of {parent} fits this model. Leave out the flags that change it.")
        model.initialize(fitting)
        self._train_step.optimizer.restore({})
        first_weights.clear()  # A transformer's are hundreds of MB.
        return [name.removeprefix("QAModel/") for name in model.variables if parent and name not in fitting]

    def _finished(self) -> bool:
        return self.step >= self._plan.schedule.total_steps or self._stalled()

    def _stalled(self) -> bool:
        patience = self._training.patience * self._training.eval_every
        return bool(patience and self.best and self.step - self.best.step >= patience)

    def _evaluates(self) -> bool:
        return self.step % self._training.eval_every == 0 or self._finished()

    def _take_step(self, bar: tqdm) -> None:
        self._chief.order_step(self.step, self._train_step.optimizer.state)
        report = self._train_step(self.step)
        if not math.isfinite(report.loss + report.gradient_norm + report.parameter_norm):
            raise RunFailed(
                f"The loss or its gradient is not finite at step {self.step + 1}; the saved checkpoints are "
                "as they were. Try a lower --learning_rate."
            )
        self.step += 1
        self._seconds += report.seconds
        self._smoothed_loss = (
            report.loss if self.step == 1 else 0.99 * self._smoothed_loss + 0.01 * report.loss
        )
        self._summaries.add_step(self.step, report)
        bar.set_postfix_str(f"epoch {self._epoch}, loss {self._smoothed_loss:.3f}", refresh=False)
        bar.update()
        if self.step % self._training.print_every == 0:
            logger.info(self._step_line(report), extra={"log_only": self._show_bar})

    def _step_line(self, report: StepReport) -> str:
        return (
            f"epoch {self._epoch}, iter {self.step}, loss {report.loss:.5f}, "
            f"smoothed loss {self._smoothed_loss:.5f}, grad norm {report.gradient_norm:.5f}, "
            f"param norm {report.parameter_norm:.5f}, batch time {report.seconds:.3f}"
        )

    @property
    def _epoch(self) -> int:
        return (self.step - 1) // self._plan.schedule.steps_per_epoch + 1

    def _evaluate(self) -> None:
        validator, place = self._validator, f"Epoch {self._epoch}, Iter {self.step}"
        validator.load(self._train_step.optimizer.prediction_weights())
        threshold = validator.choose_threshold()
        (dev, sample), train = validator.score(), validator.score_training_sample()
        if validator.split != "dev" or validator.is_sample or dev.sets:
            logger.info(f"{place}, evaluated on {validator.name}, which the next lines call dev")
        if self._plan.spec.architecture.abstain:
            logger.info(f"{place}, no-answer threshold: {threshold:.4f}")
        logger.info(f"{place}, dev loss: {dev.loss:.5f}")
        logger.info(f"{place}, Train F1 score: {train.f1:.6f}, Train EM score: {train.exact_match:.6f}")
        logger.info(f"{place}, Dev F1 score: {dev.f1:.6f}, Dev EM score: {dev.exact_match:.6f}")
        for name, scores in dev.sets.items():
            logger.info(f"{place}, {name}: {scores}")
        self._summaries.add_scores(self.step, dev, validator.is_sample, train)
        self._summaries.add_examples(self.step, validator.predictor, validator.examples)
        if validator.curve_sample:
            self._summaries.add_curve_point(self.step, sample)
        if not self.best or dev.beats(self.best.scores):
            self.best = Best(self.step, dev)
            self._save()  # First, so that the best is never ahead of the state that a resume starts from.
            self._folder.save_best(self.step, self._as_best(dev, threshold))
        validator.record(self.step, self._seconds, self._smoothed_loss, dev, sample)
        self._on_evaluation(self.step, dev)

    def _score_at_stop(self) -> None:
        """Scores the latest step, so a stopped run answers with it if it is best. Resumes ignore this."""
        if not (self._scores_at_stop and self.best) or self._validator.recorded(self.step):
            return
        logger.info(f"Step {self.step} is saved, and is being scored. Stop the run again to skip this.")
        self._validator.load(self._train_step.optimizer.prediction_weights())
        threshold, (scores, _) = self._validator.choose_threshold(), self._validator.score()
        if is_better := scores.beats(self.best.scores):
            self._folder.save_provisional_best(self.step, self._as_best(scores, threshold))
        self._folder.record(scored_at_stop=self.step)
        logger.info(
            f"Step {self.step} scores {scores}, on {self._validator.name}. "
            f"The run answers with step {self.step if is_better else self.best.step}."
        )

    def _add_to_curve(self) -> None:
        self._validator.load(self._train_step.optimizer.prediction_weights())
        scores = self._validator.score_curve_sample()
        logger.info(
            f"Epoch {self._epoch}, Iter {self.step}, on a sample of {len(self._validator.curve_sample):,} "
            f"questions: {scores}",
            extra={"log_only": self._show_bar},
        )
        self._summaries.add_curve_point(self.step, scores)
        self._validator.record(self.step, self._seconds, self._smoothed_loss, None, scores)

    def _score_the_parent(self) -> None:
        """Scores the parent without the layers that this run adds. It is step 0, but never the run's best."""
        sources = self._plan.config.sources
        with closing(Predictor.of([load_parent(sources)], {})) as parent:
            scores, sample = self._validator.score(parent)
        logger.info(f"Before fine-tuning, {sources.init_from} scores {scores}, on {self._validator.name}")
        self._summaries.add_scores(0, scores, self._validator.is_sample)
        self._validator.record(0, 0.0, math.nan, scores, sample)

    def _score_the_best_again(self) -> None:
        """Later checkpoints must beat the best one's score, so it is scored on the same questions as them."""
        weights: Weights | None = None if self.best else self._folder.best()
        if weights and weights["dev_f1"] >= 0:
            self._validator.load(weights)
            self._validator.choose_threshold()
            step, (scores, sample) = int(weights["global_step"]), self._validator.score()
            self.best = Best(step, scores)
            self._validator.record(step, math.nan, math.nan, scores, sample)
            logger.info(
                f"The best checkpoint, from step {step}, is scored again on {self._validator.name}: {scores}"
            )

    def _save(self) -> None:
        if self.step > self._saved_step:
            progress = _arrays(global_step=self.step, smoothed_loss=self._smoothed_loss)
            optimizer = self._train_step.optimizer
            self._folder.save_latest(self.step, {**optimizer.state(), **progress}, self._training.keep)
            if not math.isnan(self._seconds):
                self._folder.record(seconds=round(self._seconds, 1))
            self._saved_step = self.step
            if not self.best:  # Until the first evaluation, the latest weights stand in for the best.
                unscored = self._as_best(Scores(-1.0, -1.0), self._plan.spec.reading.no_answer_threshold)
                self._folder.save_best(self.step, unscored)

    def _as_best(self, scores: Scores, threshold: float) -> Weights:
        numbers = _arrays(global_step=self.step, dev_exact_match=scores.exact_match, dev_f1=scores.f1)
        numbers |= _arrays(no_answer_threshold=threshold) if self._plan.spec.architecture.abstain else {}
        return {**self._train_step.optimizer.prediction_weights(), **numbers}


def _arrays(**numbers: float) -> dict[str, np.ndarray]:
    return {name: np.array(number) for name, number in numbers.items()}
