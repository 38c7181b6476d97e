"""The one owner of run folders, checkpoints and their format, which `docs/checkpoints.md` describes."""
