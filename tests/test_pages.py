"""The generated parts of the manual agree with the flags and with the records of experiments."""

import json

from running import ROOT


def test_the_pages_are_what_the_flags_and_records_give(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    from pages import pages

    for path, text in pages().items():
        assert path.read_text(encoding="utf-8") == text, f"{path.name}: run python benchmarks/pages.py"


def test_the_readme_repeats_the_recorded_scores():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    paths = (ROOT / "experiments" / "results").glob("fast*.json")
    scores = [json.loads(path.read_bytes())["joint"]["f1"] for path in paths]
    assert f"| {sum(scores) / len(scores):.1f} |" in readme
