"""Trains, scores and records named experiments. Finished ones are skipped, and the rest resume.

python benchmarks/experiments.py SET_OR_EXPERIMENT ...
"""

import argparse
import json
import shlex
from pathlib import Path

from commands import ROOT, squadlab
from plans import EXPERIMENTS, SETS, vector_file
from records import RESULTS, Record, describe_machine

from squadlab import metrics
from squadlab.atomic import write_json
from squadlab.checkpoints.run_folder import RunFolder
from squadlab.data.questions import find_split, read_examples, read_predictions


def run(name: str, data_dir: Path) -> Record:
    """Scoring can take long too, so what training measured is kept in the run's folder until then."""
    experiment, folder = EXPERIMENTS[name], RunFolder(ROOT / "experiments" / name)
    trained = folder.path / "trained.json"
    if not trained.exists():
        write_json(trained, _train(name, folder, data_dir))
    record = json.loads(trained.read_text())
    if experiment.extension and "extension" not in record:
        record = _extend(record, folder, data_dir)
        write_json(trained, record)
    decodings = ("joint", "independent") if experiment.paper else ("joint",)
    scores = {decode: _scores(folder, data_dir, decode) for decode in decodings}
    trained.unlink()
    return record | scores


def _extend(first: Record, folder: RunFolder, data_dir: Path) -> Record:
    second = _train(first["name"], folder, data_dir, first)
    peak = max(filter(None, (first["gigabytes"], second["gigabytes"])), default=None)
    return second | {"command": first["command"], "extension": second["command"], "gigabytes": peak}


def _train(name: str, folder: RunFolder, data_dir: Path, first: Record | None = None) -> Record:
    """`first` is the record of the run that this command extends."""
    flags = _flags(name, data_dir, extends=bool(first))
    published = _flags(name, Path("data"), extends=bool(first))
    step_before = folder.step
    training = squadlab(f"--train_dir={folder.path}", f"--data_dir={data_dir}", *flags)
    starts = [json.loads(line) for line in (folder.path / "history.jsonl").read_text().splitlines()]
    whole = len(starts) == 1 + bool(first) and any(
        line.startswith("Resuming" if first else "Starting") for _, line in training.lines
    )
    seconds = training.seconds + (first["seconds"] if first else 0)
    return {
        "name": name,
        "command": shlex.join(["python", "code/main.py", f"--experiment_name={name}", *published]),
        "commit": starts[-1]["commit"],
        "versions": starts[-1]["versions"],
        "machine": describe_machine(),
        "seed": folder.flags()["seed"],
        "steps": folder.step,
        # The commands were timed only if none was interrupted. The run's own count has only its steps.
        "seconds": round(seconds if whole else folder.training_seconds() or 0),
        "gigabytes": round(training.gigabytes, 2) if folder.step > step_before else None,
    }


def _flags(name: str, data_dir: Path, extends: bool) -> list[str]:
    experiment = EXPERIMENTS[name]
    size = experiment.vector_size
    vectors = [f"--glove_path={data_dir / vector_file(size)}"] if size else []
    return [*shlex.split(experiment.flags), *vectors, *shlex.split(experiment.extension if extends else "")]


def _scores(folder: RunFolder, data_dir: Path, decode: str) -> dict[str, float]:
    dev = find_split(data_dir, "dev", folder.flags()["squad_version"])
    answers = folder.path / f"dev_{decode}.json"
    paths = f"--ckpt_load_dir={folder.path}", f"--json_in_path={dev}", f"--json_out_path={answers}"
    squadlab("--mode=official_eval", f"--decode={decode}", *paths)
    return metrics.evaluate(read_examples(dev), read_predictions(answers))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=[*SETS, *EXPERIMENTS], metavar="NAME", help="%(choices)s")
    parser.add_argument(
        "--data_dir", type=Path, default=ROOT / "data", help="holds SQuAD and the word vectors"
    )
    options = parser.parse_args()
    RESULTS.mkdir(exist_ok=True)
    for name in (name for chosen in options.names for name in SETS.get(chosen, [chosen])):
        path = RESULTS / f"{name}.json"
        if not path.exists():
            print(f"{name}: training; its log is experiments/{name}/log.txt", flush=True)
            write_json(path, run(name, options.data_dir), indent=2)
        record = json.loads(path.read_text())
        print(f"{name}: {record['joint']['f1']:.2f} F1 in {record['seconds']} s", flush=True)


if __name__ == "__main__":
    main()
