"""Whole sweeps: the bookkeeping with scripted trials, which are quick, and then real ones."""

import csv
import errno
import json
import shlex
import shutil
import signal
import subprocess
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from pathlib import Path
from unittest import mock

import optuna
import pytest
from filelock import FileLock

from running import COMMAND, SAMPLE, TINY, overridden, squadlab
from squadlab.checkpoints import migration
from squadlab.checkpoints.migration import split_rule
from squadlab.config.presets import PRESETS
from squadlab.config.settings import Sources, pick
from squadlab.data.splits import Splits
from squadlab.errors import RunFailed
from squadlab.sweeps import study as sweep_study
from squadlab.sweeps.plan import SweepPlan
from squadlab.sweeps.trial import Score
from tiny_transformers import make_model

pytestmark = pytest.mark.slow

DROPOUT = {"dropout": {"low": 0.0, "high": 0.5}}


def evaluated(f1):
    return Score(5, 5, f1, 0.0)


def finished(f1):
    return Score(10, 5, f1, 1.0, final=True)


class Scripted:
    """Stands in for training. Trial N gives the events in `script[N]`, once, or else scores 50 - N."""

    def __init__(self):
        self.script, self.calls = {}, []

    def __call__(self, flags, folder, _, report):
        number = int(folder.name.removeprefix("trial_"))
        self.calls.append((number, flags))
        folder.mkdir(exist_ok=True)
        for event in self.script.pop(number, [evaluated(20.0), None, finished(50.0 - number)]):
            event = event() if callable(event) else event
            if isinstance(event, Exception):
                raise event
            if event and event.final:
                return event
            report(event)

    @property
    def numbers(self):
        return [number for number, _ in self.calls]


@pytest.fixture
def scripted(monkeypatch):
    runner = Scripted()
    monkeypatch.setattr("squadlab.sweeps.search.run_trial", runner)
    return runner


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def arguments(space, *flags):
    Path("space.json").write_text(json.dumps(space))
    return overridden("--mode=sweep", *TINY, "--space_path=space.json", "--train_dir=s", *flags)


def sweep(space, *flags):
    return squadlab(*arguments(space, *flags))


def rows(outcome):
    return [line.split() for line in outcome.out.partition("\n\n")[0].splitlines()[1:]]


def states(outcome):
    return [row[1] for row in sorted(rows(outcome))]


def test_poor_trials_are_pruned_failures_survived_and_only_the_best_weights_kept(scripted, tiny_run):
    scripted.script = {
        1: [RunFailed("It broke.")],
        2: [evaluated(10.0), finished(60.0)],  # Too early to be pruned.
        4: [evaluated(19.0), finished(99.0)],
    }
    notes = ["notes.txt", "plots/loss.png", "best_checkpoint/predictions.json"]

    def fill_folders():
        for number in range(6):
            shutil.copytree(tiny_run, f"s/trial_{number}", dirs_exist_ok=True)
            Path(f"s/trial_{number}/plots").mkdir()
            for name in notes:
                Path(f"s/trial_{number}", name).write_text("mine")

    scripted.script[5] = [fill_folders, finished(45.0)]
    outcome = sweep(DROPOUT, "--n_trials=6")
    assert outcome.status == 0 and "Trial 1 failed. It broke." in outcome.err
    assert [row[:3] for row in rows(outcome)] == [
        ["2", "complete", "60.00"],
        ["0", "complete", "50.00"],
        ["3", "complete", "47.00"],
        ["5", "complete", "45.00"],
        ["4", "pruned", "19.00"],
        ["1", "failed", "-"],
    ]
    assert f"--dropout={scripted.calls[2][1]['dropout']}" in outcome.out
    for name in ("*.ckpt-*", "vectors.npy"):
        assert {path.parts[1] for path in Path("s").rglob(name)} == {"trial_2"}
    for name in ("log.txt", "flags.json", *notes):
        assert len(list(Path("s").glob(f"trial_*/{name}"))) == 6


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_sweep_resumes_as_if_it_had_not_been(scripted, number):
    scripted.script = {1: [evaluated(20.0), lambda: signal.raise_signal(number)]}
    stopped = sweep(DROPOUT, "--n_trials=3")
    assert (stopped.status, states(stopped)) == (128 + number, ["complete", "waiting"])
    resumed = sweep(DROPOUT, "--n_trials=3")
    assert scripted.numbers == [0, 1, 1, 2]
    assert len({flags["dropout"] for _, flags in scripted.calls}) == 3
    assert rows(resumed) == rows(sweep(DROPOUT, "--n_trials=3", "--train_dir=unbroken"))


def test_machines_share_a_study_and_take_over_a_lost_ones_trial(scripted, monkeypatch):
    flags, seen = ["--storage=sqlite:///shared.db", "--n_trials=3"], []

    def others_work_meanwhile():
        seen.extend(sweep(DROPOUT, *flags, f"--train_dir={folder}") for folder in ("other/s", "s"))
        monkeypatch.setattr(sweep_study, "SILENT_SECONDS", -1)
        seen.append(sweep(DROPOUT, *flags, "--train_dir=other/s"))

    scripted.script = {0: [others_work_meanwhile, finished(1.0)]}
    last = sweep(DROPOUT, *flags)
    assert rows(last)[0][:3] == ["0", "complete", "50.00"] and "in other/s/trial_0 on" in last.out
    assert [states(outcome)[0] for outcome in seen] == ["running", "running", "complete"]
    assert scripted.numbers == [0, 1, 2, 0] and not Path("s/sweep.db").exists()


def test_small_grids_are_tried_once_each_and_settings_follow_their_modules(scripted):
    space = {"attention": ["basic", "bifocal"], "bifocal.perspectives": ["2", 3]}
    assert sweep(space, "--n_trials=3", "--train_dir=it's {odd} 100%?").status == 0
    assert [(flags["attention"], flags["set"]) for _, flags in scripted.calls] == [
        ("basic", {}),
        ("bifocal", {"bifocal.perspectives": 2}),
        ("bifocal", {"bifocal.perspectives": 3}),
    ]
    assert Path("it's {odd} 100%?/sweep.db").exists()


def test_steps_of_a_range_are_the_numbers_that_were_typed(scripted):
    outcome = sweep({"dropout": {"low": 0.1, "high": 0.4, "step": 0.1}}, "--n_trials=8")
    assert {flags["dropout"] for _, flags in scripted.calls} == {0.1, 0.2, 0.3, 0.4}
    assert "00000" not in outcome.out


def test_a_sweep_runs_where_there_is_no_flock(scripted, monkeypatch):
    monkeypatch.setattr("fcntl.flock", mock.Mock(side_effect=OSError(errno.ENOLCK, "No locks available")))
    assert states(sweep(DROPOUT, "--n_trials=2")) == ["complete", "complete"]


def plan_of(space, folder="s"):
    typed = {
        "train_path": str(SAMPLE / "train.jsonl"),
        "glove_path": "none",
        "max_steps": 6,
        "max_examples": 9,
    }
    return SweepPlan(typed, space, Path(folder), Path("data"))


def test_processes_that_ask_at_once_neither_repeat_nor_miss_a_combination():
    plan, url = plan_of({"seed": [1, 2, 3], "dropout": [0.1, 0.2]}), sweep_study.storage_url("", Path("s"))

    def take_all(study):
        return [(trial.number, *trial.params.values()) for trial in iter(lambda: study.next_trial(20), None)]

    for _ in range(2):  # The second time, they take the trials that the first left waiting.
        with ExitStack() as stack, ThreadPoolExecutor(3) as pool:
            studies = [stack.enter_context(sweep_study.open_study(plan, url)) for _ in range(3)]
            numbers, *values = zip(*sorted(sum(pool.map(take_all, studies), [])), strict=True)
        assert numbers == tuple(range(6)) and len(set(zip(*values, strict=True))) == 6


def test_machines_that_share_no_lock_still_agree_on_a_grid(monkeypatch):
    """Another takes a trial after this one has counted them, and has yet to choose its values."""
    space, url = {"seed": [1, 2]}, sweep_study.storage_url("sqlite:///shared.db", Path())
    monkeypatch.setattr(sweep_study.SharedStudy, "_turn", lambda _: nullcontext())
    with sweep_study.open_study(plan_of(space), url) as study:
        ask = optuna.Study.ask

        def ask_after_another(self):
            ask(self)
            return ask(self)

        with mock.patch.object(optuna.Study, "ask", ask_after_another):
            assert study.next_trial(20).params == {"seed": 2}
        assert study.next_trial(20) is None
    with sweep_study.open_study(plan_of({"seed": [1]}, "one"), url) as study:
        with mock.patch.object(optuna.Study, "ask", ask_after_another):
            assert study.next_trial(20) is None
        assert [trial.number for trial in study.trials()] == [0]


def write_untitled(order=list):
    rows = [json.loads(line) for line in (SAMPLE / "train.jsonl").read_text().splitlines()[:240]]
    cells = [[row["context"], row["question"], row["answers"]["text"][0]] for row in rows]
    with open("q.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["context", "question", "answer"], *order(cells)])


UNTITLED = ["--train_path=q.csv", "--max_examples=0"]


def test_a_sweep_knows_its_questions_by_content(scripted):
    for order, n_trials, status in [(list, 1, 0), (sorted, 2, 0), (lambda rows: [*rows, rows[0]], 3, 2)]:
        write_untitled(order)
        outcome = sweep(DROPOUT, *UNTITLED, f"--n_trials={n_trials}")
        assert outcome.status == status
    assert "began with the questions' checksum" in outcome.err and scripted.numbers == [0, 1]


def test_a_sweep_of_format_1_goes_on_with_the_passages_that_it_held_out(scripted):
    """The study has the shape, and the checksum, that the first release stored for this file."""
    space = {"context_len": {"low": 40, "high": 80}, "encoder": ["gru"]}
    identity = {
        "the space": '{"context_len": {"high": 80, "log": false, "low": 40, "step": null}, '
        '"encoder": ["gru"]}',
        "--question_len": "30",
        "--max_answer_len": "6",
        "--train_path": '"q.csv"',
        "--holdout_articles": "4",
        "--shared_norm": "0.0",
        "--set gru.drop_states": "true",
        "the held-out questions' checksum": "193029137",
    }
    Path("s").mkdir()
    study = optuna.create_study(study_name="s", storage="sqlite:///s/sweep.db", direction="maximize")
    study.set_user_attr("identity", identity)
    for _ in range(2):
        trial = study.ask()
        trial.suggest_int("context_len", 40, 80), trial.suggest_categorical("encoder", ["gru"])
        trial.set_user_attr("worker", {"lock": "gone", "time": 0.0})
    for key, value in {"eval_every": 5, "exact_match": 1.0, "place": "s/trial_1 on here"}.items():
        trial.set_user_attr(key, value)
    study.tell(trial, 90.0)

    write_untitled()
    outcome = sweep(space, *UNTITLED, "--n_trials=3")
    assert outcome.status == 0 and "The best is trial 1" in outcome.out, outcome.err
    assert (
        scripted.numbers == [0, 2]
        and scripted.calls[0][1]["context_len"] == study.trials[0].params["context_len"]
    )
    sources = pick(Sources, scripted.calls[1][1])
    held_out = Splits.read(sources, rule=split_rule(sources)).validation
    assert zlib.crc32("\n".join(example.question for example in held_out).encode()) == 193029137
    write_untitled(sorted)
    assert "the held-out questions' checksum" in sweep(space, *UNTITLED).err


def test_a_sweep_of_format_2_goes_on_with_its_first_rows(scripted):
    """The checksum is the one that the second release stored for these flags."""
    Path("s").mkdir()
    study = optuna.create_study(study_name="s", storage="sqlite:///s/sweep.db", direction="maximize")
    study.set_user_attr(
        "identity", {"--holdout_articles": "2", "the questions' checksum": "e43ece70f6e7f76e949505142ac3c0b6"}
    )
    outcome = sweep(DROPOUT, "--n_trials=1")
    assert outcome.status == 0 and "--split_version=2" in outcome.out, outcome.err


def test_new_trials_of_a_format_1_sweep_train_the_models_that_its_earlier_ones_did(scripted):
    Path("s").mkdir()
    study = optuna.create_study(study_name="s", storage="sqlite:///s/sweep.db", direction="maximize")
    study.set_user_attr(
        "identity", {"--question_len": "30", "--holdout_articles": "2", "--shared_norm": "0.0"}
    )
    outcome = sweep({"attention": ["basic", "bifocal"]}, "--preset=fast")
    assert outcome.status == 0, outcome.err
    assert [(flags["shared_norm"], flags["set"]) for _, flags in scripted.calls] == [
        (0, {}),
        (0, {"bifocal.end_states": False}),
    ]


def test_an_older_sweep_keeps_what_its_preset_gave_it_then(scripted, monkeypatch):
    make_model(then := Path("models/then").absolute())
    monkeypatch.setattr(migration, "FORMAT_2_ENCODERS", [str(then)])
    monkeypatch.setitem(PRESETS["transformer"], "pretrained", str(then.with_name("never loaded")))
    stored = {"pretrained": "then", "output_layer": "softmax", "warmup_steps": 3, "hidden_size": 8}
    stored |= {"holdout_articles": 2, "set transformer.pooling": "ends"}
    identity = {f"--{name}": json.dumps(value) for name, value in stored.items()}
    Path("s").mkdir()
    study = optuna.create_study(study_name="s", storage="sqlite:///s/sweep.db", direction="maximize")
    study.set_user_attr(
        "identity", identity | {"the questions' checksum": "e43ece70f6e7f76e949505142ac3c0b6"}
    )
    outcome = sweep(DROPOUT, "--preset=transformer", "--n_trials=1")
    assert outcome.status == 0, outcome.err
    flags = scripted.calls[0][1]
    assert (flags["pretrained"], flags["output_layer"], flags["warmup_steps"]) == (str(then), "softmax", 3)
    assert flags["set"] == {"transformer.pooling": "ends"}
    for flag in ("--warmup_steps=4", "--set=transformer.pooling=mean"):
        assert "began with" in sweep(DROPOUT, "--preset=transformer", flag).err


@pytest.mark.parametrize("name", ["cross-encoder/ms-marco-MiniLM-L12-v2", "FacebookAI/roberta-base"])
def test_an_older_sweep_finds_the_encoder_of_each_of_its_releases_presets(name):
    began = {"--pretrained": json.dumps(Path(name).name), migration.SWEEP_QUESTIONS: "0"}
    assert migration.old_sweep_start(began, chosen=[])["pretrained"] == name


def test_a_sweep_resumes_only_as_it_began(scripted):
    scripted.script = {0: [RunFailed("It broke.")]}
    outcome = sweep(DROPOUT, "--n_trials=1")
    assert outcome.status == 1 and "Every trial failed" in outcome.err
    for space, flag, message in [
        (DROPOUT, "--hidden_size=4", "began with --hidden_size 8, and now it is 4"),
        ({"dropout": [0.1]}, "--seed=0", "began with the space"),
        (DROPOUT, "--storage=sqlite:///new.db", "holds trials that this database does not"),
    ]:
        outcome = sweep(space, flag)
        assert outcome.status == 2 and message in outcome.err
    assert states(sweep(DROPOUT, "--n_trials=2")) == ["failed", "complete"]


CRASHING = """
import os
from squadlab.modules.attention.pairwise import BasicAttn

class Crashing(BasicAttn):
    def build_graph(self, context, question):
        os._exit(7)
"""


def test_a_real_sweep_survives_a_kill_and_a_crash_and_its_command_repeats_the_best_trial():
    Path("own.py").write_text(CRASHING)
    space = {"attention": ["basic", "own.py:Crashing"]}
    flags = arguments(
        space, "--trust_code", "--max_steps=120", "--dev_path=absent.json", "--train_dir=my sweep"
    )
    flags.append("--storage=sqlite:///study.db?timeout=31.4159")  # As secret as a password would be.
    trial = Path("my sweep/trial_0")
    with subprocess.Popen([*COMMAND, *flags], stderr=subprocess.DEVNULL) as process:
        while not list(trial.glob("qa.ckpt-*.index")):
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    with FileLock(trial / ".lock", timeout=60):  # The trial's process goes with the sweep's.
        assert not list(trial.glob("qa.ckpt-120.*"))
    assert (
        optuna.load_study(study_name="my sweep", storage="sqlite:///study.db").trials[0].state.name
        == "RUNNING"
    )

    outcome = squadlab(*flags)
    assert (outcome.status, states(outcome)) == (0, ["complete", "failed"])
    assert "exited with status 7" in outcome.err
    log = (trial / "log.txt").read_text()
    assert "Resuming" in log and "held-out" in log
    assert "31.4159" not in (trial / "history.jsonl").read_text() + outcome.out + outcome.err

    program, *again = shlex.split(outcome.out.splitlines()[-1])
    repeated = squadlab(*again)
    assert (program, repeated.status) == ("squadlab", 0)
    assert repeated.err.rpartition("is from step")[2] == log.rpartition("is from step")[2]
    assert float(log.rpartition(": F1 ")[2].partition(",")[0]) == pytest.approx(float(rows(outcome)[0][2]))
