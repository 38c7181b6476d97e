"""The published experiments, in named sets."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Experiment:
    flags: str
    paper: str = ""  # Its EM / F1
    vector_size: int = 0  # Of the stand-in for GloVe that it reads, if any
    extension: str = ""  # Added to `flags` in a second command, which trains the finished run for longer


def vector_file(size: int) -> str:
    return f"en_core_web_lg.{size}d.txt"


def _paper(preset: str, paper: str, vector_size: int, more: str) -> Experiment:
    return Experiment(f"--preset={preset} --decode=independent --print_every=100 {more}", paper, vector_size)


def _ablation(preset: str, paper: str, seed: int = 0) -> Experiment:
    return _paper(preset, paper, 100, f"--eval_every=3000 --seed={seed}")


_SMALL = "--preset=transformer_small --output_layer=softmax"
SETS = {
    "headline": {
        "fast": Experiment("--preset=fast"),
        "fast_seed1": Experiment("--preset=fast --seed=1"),
        "fast_seed2": Experiment("--preset=fast --seed=2"),
        "fast_float32": Experiment("--preset=fast --precision=float32 --predict_precision=float32"),
        "best": Experiment("--preset=best"),
        "transformer_small": Experiment(_SMALL),
        "transformer": Experiment("--preset=transformer"),
        "transformer_long": Experiment("--preset=transformer_long"),
    },
    "no_answer": {
        "fast_v2": Experiment("--preset=fast --squad_version=2.0 --eval_every=10000"),
        "transformer_v2": Experiment(f"{_SMALL} --squad_version=2.0"),
        "transformer_v2_longer": Experiment(
            f"{_SMALL} --squad_version=2.0 --batch_size=32 --max_steps=1850 --crop_share=0.9 "
            "--eval_examples=2200",
            extension="--max_steps=2320 --pretrained_learning_rate=0.0001",
        ),
    },
    "frozen": {
        "fast_short": Experiment("--preset=fast --num_epochs=2"),
        "fast_short_frozen": Experiment(
            "--preset=fast --num_epochs=2 --pretrained=cross-encoder/ms-marco-MiniLM-L6-v2 "
            "--set=transformer.together=false --set=transformer.layers=4 --set=transformer.frozen=4"
        ),
    },
    "papers": {
        "baseline": _paper("baseline", "34.90 / 43.93", 100, "--max_steps=15000 --eval_every=1000"),
        "baseline_lstm": _paper("baseline_lstm", "35.79 / 44.95", 100, "--max_steps=15000 --eval_every=1000"),
        "coattention": _paper("coattention", "61.47 / 71.68", 200, "--max_steps=6000 --eval_every=1000"),
        "bifocal_base": _ablation("bifocal_base", "16.00 / 19.63"),
        "bifocal_base_seed1": _ablation("bifocal_base", "16.00 / 19.63", seed=1),
        "bifocal_base_seed2": _ablation("bifocal_base", "16.00 / 19.63", seed=2),
        "bifocal_macro": _ablation("bifocal_macro", "15.00 / 25.06"),
        "bifocal_macro_seed1": _ablation("bifocal_macro", "15.00 / 25.06", seed=1),
        "bifocal_macro_seed2": _ablation("bifocal_macro", "15.00 / 25.06", seed=2),
        "bifocal_filter": _ablation("bifocal_filter", "24.00 / 38.22"),
        "bifocal_micro": _ablation("bifocal_micro", "29.18 / 40.98"),
        "bifocal": _paper("bifocal", "37.88 / 51.41", 300, "--eval_every=3000"),
    },
}
EXPERIMENTS = {name: experiment for each in SETS.values() for name, experiment in each.items()}
