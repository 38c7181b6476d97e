"""`Pretrained`: an encoder without its trained parameters, and the folder that a checkpoint keeps it in."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
from ml_dtypes import bfloat16

from squadlab.atomic import temporary_beside, write_json, write_text, write_whole
from squadlab.data.tokens import Text
from squadlab.pretrained.families import Family, family_of
from squadlab.pretrained.hub import damage_reported
from squadlab.pretrained.pieces import PieceTokenizer

FOLDER = "pretrained"
_DESCRIPTION = "encoder.json"
_TOKENIZER = "tokenizer.json"
_VECTORS = "pieces.npy"


class Pretrained:
    def __init__(
        self, name: str, revision: str, family: Family, tokenizer: PieceTokenizer, vectors: np.ndarray
    ) -> None:
        self.name = name
        self.revision = revision  # The hub's commit, or "" for a folder
        self.family = family
        self.layers = family.layers
        self.hidden_size = family.hidden_size
        self.tokenizer = tokenizer
        self.vectors = vectors  # [pieces, hidden]: never trained, and kept out of the graph
        self._origin: tuple[Path, os.stat_result] | None = None

    @classmethod
    def open(cls, folder: Path, migrated: Callable[[dict], dict] = dict) -> Pretrained:
        """`migrated` brings the description of an older format up to date."""
        with damage_reported(folder / FOLDER / _DESCRIPTION) as path:
            description = migrated(json.loads(path.read_bytes()))
            name, revision = description["name"], description["revision"]
            family = family_of(name, description["config"])
        with damage_reported(folder / FOLDER / _TOKENIZER) as path:
            tokenizer = PieceTokenizer(path.read_text("utf-8"), family.positions)
        with damage_reported(folder / FOLDER / _VECTORS) as path:
            vectors = np.lib.format.open_memmap(path, mode="r")
            if vectors.shape[1:] != (family.vector_size,) or len(vectors) < tokenizer.size:
                raise ValueError("not one vector for each piece")
            encoder = cls(name, revision, family, tokenizer, vectors)
            encoder._origin = path.resolve(), path.stat()
        return encoder

    def save(self, folder: Path) -> None:
        """The vectors are written once. Later copies are hard links, where the file system allows."""
        folder = folder / FOLDER
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / _VECTORS
        if not self._link(path):
            with write_whole(path) as file:
                np.save(file, self.vectors)
            self.vectors = np.lib.format.open_memmap(path, mode="r")
            self._origin = path.resolve(), path.stat()
        write_text(folder / _TOKENIZER, self.tokenizer.published)
        description = {"name": self.name, "revision": self.revision, "config": self.family.config}
        write_json(folder / _DESCRIPTION, description, indent=2)

    def with_bfloat16_vectors(self) -> Pretrained:
        return Pretrained(
            self.name, self.revision, self.family, self.tokenizer, self.vectors.astype(bfloat16)
        )

    def window_size(self, passage: Text, question: Text, size: int) -> int:
        """Returns the largest window, from 1 to `size` tokens, that always fits beside the question."""
        return self.tokenizer.window_size(passage, question, size)

    def knows(self, word: str) -> bool:
        return self.tokenizer.knows(word)

    def _link(self, target: Path) -> bool:
        if self._origin:
            origin, status = self._origin
            with suppress(OSError), temporary_beside(target) as temporary:
                os.link(origin, temporary)
                if os.path.samestat(temporary.stat(), status):  # The origin may have been replaced since.
                    temporary.replace(target)
                    return True
        return False
