"""`--mode=train`."""

from squadlab.checkpoints.run_folder import RunFolder
from squadlab.cli.console import import_tensorflow
from squadlab.cli.options import Options
from squadlab.training.plan import plan_run


def train(options: Options) -> int:
    plan = plan_run(options.typed, RunFolder(options.run_dir), options.data_dir, import_tensorflow)
    from squadlab.training.loop import Trainer

    trainer = Trainer(plan)
    trainer.run()
    # A shell script that was training should stop too, and not go on to score half a run.
    return 128 + trainer.stop_signal if trainer.stop_signal else 0
