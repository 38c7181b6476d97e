"""`--mode=prepare`."""

from squadlab.cli.options import Options
from squadlab.config import Architecture, pick
from squadlab.data import downloads
from squadlab.training.flags import layered, preset_flags


def prepare(options: Options) -> None:
    flags = layered(preset_flags(options.preset or "baseline"), options.typed)
    downloads.prepare(options.data_dir, pick(Architecture, flags).embedding_size)
