"""`--mode=report`."""

import logging
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from squadlab.atomic import require_writable, write_text
from squadlab.cli.models import load_predictor, named_checkpoints
from squadlab.cli.options import Options
from squadlab.data.examples import Example
from squadlab.data.questions import find_split, read_examples, read_predictions, require_unique_ids
from squadlab.errors import UserError

logger = logging.getLogger(__name__)


def report(options: Options) -> None:
    if not find_spec("jinja2"):
        raise UserError('--mode=report needs Jinja2. In the checkout, run: pip install ".[report]"')
    checkpoints = named_checkpoints(options)
    named = options.json_in_path or options.typed.get("dev_path")
    in_path = Path(named or find_split(options.data_dir, "dev")).expanduser()
    out_path = options.path("report_path")
    rival_paths = [options.path("compare_to")] if options.compare_to else []
    require_writable(out_path, "--report_path", in_path, *rival_paths)
    examples = read_examples(in_path)
    require_unique_ids(examples, in_path)
    if not any(example.answers for example in examples):
        raise UserError(
            f"{in_path} has no answers to compare with. Use --mode=official_eval to answer its questions."
        )
    rival = _rival(rival_paths[0], examples) if rival_paths else None
    predictor = load_predictor(options)
    from squadlab.analysis.report import report_page

    write_text(out_path, report_page(predictor, examples, list(map(_name, checkpoints)), in_path.name, rival))
    logger.info(f"Wrote {out_path}. Open it in a browser.")


def _rival(path: Path, examples: Sequence[Example]) -> tuple[str, dict[str, str]]:
    predictions = read_predictions(path)
    if not any(example.id in predictions for example in examples if example.answers):
        raise UserError(
            f"--compare_to={path} answers none of these questions. Make it with --mode=official_eval "
            "and the same --json_in_path."
        )
    return path.name, predictions


def _name(checkpoint: Path) -> str:
    """The run's name alone: a report gets passed on, and its maker's folders are nobody's business."""
    folder = checkpoint.resolve()
    return folder.parent.name if folder.name == "best_checkpoint" else folder.name
