"""Prints how far each family's states are from Hugging Face's, and remakes the numbers that the tests keep.

Run it with a Python that has PyTorch and transformers:

    python benchmarks/transformer_parity.py --python=.venv/bin/python [MODEL ...]
"""

import argparse
import json
import sys

import numpy as np
import torch
from commands import ROOT, script
from transformers import AutoModel, AutoTokenizer

STORED_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MODELS = (
    STORED_MODEL,
    "cross-encoder/ms-marco-MiniLM-L6-v2",
    "cross-encoder/ms-marco-MiniLM-L12-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "google-bert/bert-base-uncased",
    "distilbert/distilbert-base-cased-distilled-squad",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
)
QUESTION = "Where was Picasso born?"
PASSAGE = "Picasso (1881–1973), Cubism's “co-founder”, was born in Málaga."
TOLERANCE = 1e-4


def their_states(model: str, tokens: list[dict]) -> np.ndarray:
    """For each of our tokens, the mean of the pieces that overlap it."""
    inputs = AutoTokenizer.from_pretrained(model)(
        QUESTION, PASSAGE, return_offsets_mapping=True, return_tensors="pt"
    )
    starts, ends = inputs.pop("offset_mapping")[0].numpy().T
    with torch.inference_mode():
        states = AutoModel.from_pretrained(model)(**inputs).last_hidden_state[0].numpy()
    texts = np.array(inputs.sequence_ids())
    return np.array(
        [states[(texts == t["text"]) & (starts < t["end"]) & (ends > t["start"])].mean(0) for t in tokens]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", default=MODELS)
    parser.add_argument("--python", default=sys.executable, help="a Python that has TensorFlow")
    options = parser.parse_args()
    differences = []
    for model in options.models:
        run = script("transformer_states.py", model, QUESTION, PASSAGE, python=options.python)
        tokens = json.loads(run.lines[-1][1])
        theirs = their_states(model, tokens)
        differences.append(abs(theirs - [token["state"] for token in tokens]).max())
        print(f"{model:65}{differences[-1]:.1e}", flush=True)
        if model == STORED_MODEL:
            stored = {"model": model, "question": QUESTION, "passage": PASSAGE}
            first_units = theirs[:, :3].astype(float).round(6).tolist()
            (ROOT / "tests" / "transformer_states.json").write_text(
                json.dumps(stored | {"states": first_units}) + "\n"
            )
    if not np.max(differences) <= TOLERANCE:
        sys.exit(f"Some states differ by more than {TOLERANCE}.")


if __name__ == "__main__":
    main()
