"""Writes word vectors from a spaCy model's table, as stand-ins for GloVe 6B's at each of its sizes.

pip install "spacy==3.8.*" && python -m spacy download en_core_web_lg
python benchmarks/vectors.py
"""

import argparse
from pathlib import Path

import numpy as np
import spacy
from commands import ROOT
from plans import vector_file

from squadlab.atomic import write_whole
from squadlab.data.questions import find_split, read_examples
from squadlab.data.tokens import tokenize

SIZES = (50, 100, 200, 300)  # GloVe 6B's


def read_table(model: str) -> tuple[list[str], np.ndarray]:
    """Lower-cased words, as in GloVe 6B. The table has one row for all spellings of a word."""
    vocab = spacy.load(model).vocab
    rows: dict[str, int] = {}
    for key, row in vocab.vectors.key2row.items():
        spelling = vocab.strings[key]
        if len(tokenize(spelling)) == 1 and not any(map(str.isspace, spelling)):
            rows.setdefault(spelling.lower(), row)
    return list(rows), vocab.vectors.data[list(rows.values())]


def count_words(words: list[str], train: Path) -> np.ndarray:
    counts = dict.fromkeys(words, 0)
    for passage in {example.context for example in read_examples(train)}:
        for word in tokenize(passage.lower()).words:
            if word in counts:
                counts[word] += 1
    return np.array(list(counts.values()))


def principal_directions(vectors: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """As rows, the strongest first. With the whole counts as weights, a few function words would set them."""
    moments = (vectors.T * np.sqrt(counts)) @ vectors
    return np.linalg.svd(moments, hermitian=True)[2]


def write_vectors(path: Path, words: list[str], vectors: np.ndarray) -> None:
    line = "%s" + " %.5f" * vectors.shape[1] + "\n"
    with write_whole(path) as file:
        for word, vector in zip(words, vectors, strict=True):
            file.write((line % (word, *vector.tolist())).encode())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="en_core_web_lg", help="a spaCy model's name or folder")
    parser.add_argument(
        "--data_dir", type=Path, default=ROOT / "data", help="holds SQuAD, and gets the files"
    )
    options = parser.parse_args()
    words, vectors = read_table(options.model)
    directions = principal_directions(
        vectors, count_words(words, find_split(options.data_dir, "train", "1.1"))
    )
    for size in SIZES:
        name, whole = vector_file(size), size == vectors.shape[1]
        write_vectors(options.data_dir / name, words, vectors if whole else vectors @ directions[:size].T)
        print(f"{name}: {len(words):,} words", flush=True)


if __name__ == "__main__":
    main()
