"""CodaLab submissions, which `docs/codalab.md` describes."""
