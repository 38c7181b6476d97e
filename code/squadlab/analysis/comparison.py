"""One model's answers against another's, on the same questions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from squadlab import metrics
from squadlab.analysis.cases import Case

RESAMPLES = 5000


@dataclass(frozen=True)
class Difference:
    """In one score, from 0 to 1: ours less theirs."""

    ours: float
    theirs: float
    interval: tuple[float, float] | None  # 95%. One passage gives none.


@dataclass(frozen=True)
class Comparison:
    name: str
    answers: list[str | None]  # The other model's, for each case; None where it gave none.
    outcomes: list[str]  # won, lost or tied: by F1, and then by exact match.
    exact_match: Difference
    f1: Difference


def compare(cases: Sequence[Case], predictions: Mapping[str, str], name: str) -> Comparison:
    answers = [predictions.get(case.example.id) for case in cases]
    ours = [(case.f1, case.exact_match) for case in cases]
    theirs = [_scores(answer, case) for answer, case in zip(answers, cases, strict=True)]
    outcomes = ["won" if a > b else "lost" if a < b else "tied" for a, b in zip(ours, theirs, strict=True)]
    intervals = paired_bootstrap(np.subtract(ours, theirs), [case.example.context for case in cases])
    f1, exact_match = map(Difference, np.mean(ours, 0).tolist(), np.mean(theirs, 0).tolist(), intervals)
    return Comparison(name, answers, outcomes, exact_match, f1)


def paired_bootstrap(differences: np.ndarray, passages: Sequence[str]) -> list[tuple[float, float] | None]:
    """A 95% interval for the mean of each column of [questions, scores].

    Questions about one passage are not independent, so whole passages are drawn, with replacement.
    """
    numbers = {passage: number for number, passage in enumerate(dict.fromkeys(passages))}
    if len(numbers) < 2:
        return [None] * differences.shape[1]
    owners = np.array([numbers[passage] for passage in passages])
    sizes = np.bincount(owners)
    sums = np.array([np.bincount(owners, column) for column in differences.T])
    rng = np.random.default_rng(0)
    draws = (
        np.bincount(rng.integers(len(sizes), size=len(sizes)), minlength=len(sizes)) for _ in range(RESAMPLES)
    )
    means = [sums @ times / (sizes @ times) for times in draws]
    return [(low, high) for low, high in np.percentile(means, (2.5, 97.5), axis=0).T.tolist()]


def _scores(answer: str | None, case: Case) -> tuple[float, float]:
    if answer is None:
        return 0.0, 0.0
    return metrics.f1(answer, case.example.answers), metrics.exact_match(answer, case.example.answers)
