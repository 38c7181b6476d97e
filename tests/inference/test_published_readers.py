"""Abstaining by the first marker, int8, and skimming, on a tiny published reader."""

import json

import numpy as np
import pytest

from numpy_transformer import Reference
from running import SAMPLE, refusal, succeeds
from squadlab import Batch, QAModel, Reader, UserError, tf
from squadlab.checkpoints.hugging_face import convert
from squadlab.config.settings import Reading, Training
from squadlab.data.tokens import tokenize
from squadlab.data.windows import Window
from squadlab.inference.prediction import Prediction
from squadlab.inference.predictor import Predictor
from squadlab.inference.skimming import likely_tokens
from tiny_transformers import make_model

pytestmark = pytest.mark.slow

WORDS = ["the", "river", "was", "in", "Spain", "and", "it", "did", "run", "to", "Oslo", "on", "7"]
RNG = np.random.default_rng(0)
PAIRS = [
    ("Where was it?", " ".join(RNG.choice(WORDS, size))) for size in [1, 1, 1, 2, 2, 2, 3, 5, 9, 20, 21, 30]
]


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    """Its seed makes it abstain on some of `PAIRS`."""
    return make_model(tmp_path_factory.mktemp("tiny") / "reader", head=True, seed=6)


def margin(reference, pair):
    states, _, (_, pieces) = reference.read(*pair)
    starts, ends = (
        states @ reference.tensors["qa_outputs.weight"].T + reference.tensors["qa_outputs.bias"]
    ).T
    spans = [starts[a[0]] + ends[b[-1]] for i, a in enumerate(pieces) for b in pieces[i : i + 30]]
    return starts[0] + ends[0] - max(spans)


def test_it_abstains_when_the_first_marker_beats_the_best_span(reader):
    margins = np.array([margin(Reference(reader), pair) for pair in PAIRS])
    assert (margins > 0).any() and (margins < 0).any()
    answers = Reader.load(reader).answer_many(PAIRS)
    assert [answer.abstained for answer in answers] == list(margins > 0)
    found = [answer.no_answer_probability for answer in answers]
    np.testing.assert_allclose(found, 1 / (1 + np.exp(-margins)), atol=1e-4)
    assert all(answer.text for answer in Reader.load(reader, no_answer_threshold=1).answer_many(PAIRS))


def test_fine_tuning_on_answerable_questions_keeps_the_ability(reader, tmp_path):
    flags = f"--train_path={SAMPLE / 'dev.jsonl'}", "--max_examples=8", "--eval_examples=4", "--max_steps=2"
    succeeds(*flags, f"--init_from={reader}", f"--train_dir={tmp_path / 'run'}")
    before, after = (Reader.load(each).answer_many(PAIRS) for each in (reader, tmp_path / "run"))
    assert [answer.abstained for answer in after] == [answer.abstained for answer in before]


def fine_tuning(reader):
    """The graph that trains on a file whose questions all have answers."""
    spec, weights = convert(str(reader))
    training = Training(dropout=0, group={"no_answer.frozen": True})
    model = QAModel(spec.architecture, spec.vectors, (), spec.pretrained, training=training)
    model.set_weights(weights)
    return model


def test_answerable_questions_never_push_the_first_marker_up(reader):
    model = fine_tuning(reader)
    forward_pass, passage = model.transformer.context_tokens.forward_pass, tokenize(PAIRS[-1][1])
    with model.graph.as_default():
        (gradient,) = tf.gradients(model.loss, forward_pass.states[-1])
    found = model.run(gradient, Batch.of([Window(passage, tokenize("Who?"), 0, len(passage), (1, 2))]))
    assert found[1:].any() and not found[0].any()


def test_fine_tuning_corrects_only_wrong_abstentions(reader):
    model = fine_tuning(reader)
    for question, context in PAIRS[:3]:
        window = Window(tokenize(context), tokenize(question), 0, 1, (0, 0))
        expected = 0.05 * max(margin(Reference(reader), (question, context)), 0)
        assert model.run(model.losses["loss_no_answer"], Batch.of([window])) == pytest.approx(
            expected, abs=1e-4
        )


def test_the_losses_add_up_to_a_cross_entropy_over_all_pieces(reader, tmp_path):
    question, context = "Where was it?", "It was in Spain."
    rows = [{"answer": "in Spain", "question": question}, {"is_impossible": True, "question": "Who was it?"}]
    path = tmp_path / "two.jsonl"
    path.write_text("".join(json.dumps(row | {"context": context}) + "\n" for row in rows))
    flags = f"--train_path={path}", f"--dev_path={path}", "--max_steps=1", "--print_every=1", "--dropout=0"
    log = succeeds(
        *flags, "--precision=float32", f"--init_from={reader}", f"--train_dir={tmp_path / 'run'}"
    ).err
    reference, losses = Reference(reader), []
    for row in rows:
        states, _, (_, pieces) = reference.read(row["question"], context)
        logits = states @ reference.tensors["qa_outputs.weight"].T
        targets = [pieces[2][0], pieces[3][-1]] if "answer" in row else [0, 0]
        losses.append((np.logaddexp.reduce(logits) - logits[targets, [0, 1]]).sum())
    assert float(log.split("iter 1, loss ")[1].split(",")[0]) == pytest.approx(np.mean(losses), abs=1e-3)


def test_a_model_that_cannot_abstain_refuses_a_threshold(tiny_run, tmp_path):
    with pytest.raises(UserError, match="not trained to abstain"):
        Reader.load(tiny_run, no_answer_threshold=0.5)
    flags = "--mode=official_eval", f"--ckpt_load_dir={tiny_run}", f"--json_in_path={SAMPLE / 'dev.jsonl'}"
    assert "not trained to abstain" in refusal(
        *flags, f"--json_out_path={tmp_path / 'p'}", "--no_answer_threshold=1"
    )


def test_int8_is_close_to_float32_and_ignores_batch_mates(reader, monkeypatch):
    monkeypatch.setenv("SQUADLAB_XLA", "1")
    exact = Predictor.load(reader).predict(PAIRS)
    predictor = Predictor.load(reader, changes={"predict_precision": "int8"})
    assert predictor.models[0].pretrained.vectors.itemsize == 2
    together, changes = list(predictor.predict(PAIRS)), []
    for pair, in_batch, expected in zip(PAIRS, together, exact, strict=True):
        (alone,) = predictor.predict([pair])
        np.testing.assert_allclose(in_batch.log_probabilities, alone.log_probabilities, atol=2e-6)
        changes.append(abs(in_batch.log_probabilities - expected.log_probabilities).max())
    assert 1e-3 < max(changes) < 0.3


def test_skimming_keeps_the_fewest_sentences_that_hold_the_probability():
    passage = tokenize("Ada left. Bob came back. Eve stayed. 河流。山")
    chances = np.full((2, len(passage)), 1e-4)
    chances[:, [0, 8]] = [[0.6, 0.4], [0.2, 0.8]]
    cheap = Prediction(passage, tokenize("Who?"), np.log(chances), Reading())
    assert [passage.words[i] for i in likely_tokens(passage, cheap)] == [
        "Ada",
        "left",
        ".",
        "Eve",
        "stayed",
        ".",
    ]


def test_a_skimmed_answer_is_the_answer_to_the_kept_sentences_at_its_own_offsets(
    reader, tiny_run, monkeypatch
):
    monkeypatch.setattr("squadlab.inference.skimming.KEPT_PROBABILITY", 0.01)
    question, sentences = "Where was it?", ["Ada left Oslo.", "It was in Spain.", "The river ran on."]
    context = "  ".join(sentences)
    skimming = Reader.load(reader, skim_with=tiny_run, no_answer_threshold=1)
    answer = skimming.answer(question, context)
    (kept,) = [
        each for each in sentences if context.index(each) <= answer.start < context.index(each) + len(each)
    ]
    expected = Reader.load(reader, no_answer_threshold=1).answer(question, kept)
    assert (answer.text, answer.start) == (expected.text, context.index(kept) + expected.start)
    assert answer.score == pytest.approx(expected.score, abs=1e-5)
    assert [each.text for each in skimming.answer_many([("", context), (question, "")])] == ["", ""]
