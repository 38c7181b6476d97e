"""Verified downloads of SQuAD v1.1 and GloVe 6B."""

import hashlib
import logging
import os
import threading
import zipfile
import zlib
from collections.abc import Callable
from concurrent import futures
from functools import partial
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

from tqdm import tqdm

from squadlab import limits
from squadlab.atomic import temporary_beside
from squadlab.data.files import plain_or_gzipped
from squadlab.errors import UserError

logger = logging.getLogger(__name__)

SQUAD_ADDRESSES = ("https://rajpurkar.github.io/SQuAD-explorer/dataset",)
SQUAD_SHA256 = {
    "dev-v1.1.json": "95aa6a52d5d6a735563366753ca50492a658031da74f301ac5238b03966972c9",
    "train-v1.1.json": "3527663986b8295af4f7fcdff1ba1ff3f72d07d61a20f487cb238a6ef92fd955",
}
GLOVE_ADDRESSES = ("https://huggingface.co/stanfordnlp/glove/resolve/main", "https://nlp.stanford.edu/data")
GLOVE_ARCHIVE = "glove.6B.zip"
GLOVE_SHA1 = {  # Of the archive's members, by vector size.
    50: "21bf566a9d27f84d253e0cd4d4be9dcc07976a6d",
    100: "16b1dbfaf35476790bd9df40c83e2dfbd05312f1",
    200: "17d0355ddaa253e298ede39877d1be70f99d9148",
    300: "646443dd885090927f8215ecf7a677e9f703858d",
}
CONNECT_SECONDS = 5.0
STALL_SECONDS = 60.0


class Unreachable(UserError):
    """No address offered the missing files."""


def prepare(data_dir: Path, embedding_size: int) -> None:
    """Download what `data_dir` lacks. Files already there are left alone, and one failure stops no other."""
    glove = data_dir / f"glove.6B.{embedding_size}d.txt"
    if embedding_size not in GLOVE_SHA1 and not plain_or_gzipped(glove):
        raise UserError(
            f"GloVe 6B has no vectors of size {embedding_size}. "
            f"Choose --embedding_size from {', '.join(map(str, GLOVE_SHA1))}."
        )
    failures = []
    dead_addresses: dict[str, str] = {}
    for path in [*(data_dir / name for name in SQUAD_SHA256), glove]:
        if present := plain_or_gzipped(path):
            logger.info("%s is already there.", present)
            continue
        try:
            data_dir.mkdir(parents=True, exist_ok=True)
            if path == glove:
                _get_glove(path, GLOVE_SHA1[embedding_size], dead_addresses)
            else:
                verify = partial(_verify, path.name, "sha256", SQUAD_SHA256[path.name])
                _download(path, SQUAD_ADDRESSES, verify, dead_addresses)
            logger.info("%s is ready, and its checksum is right.", path)
        except UserError as error:
            failures.append(error)
        except OSError as error:
            raise UserError(
                f"Can't write {path} ({error.strerror}). Choose a --data_dir that is writable and has room."
            ) from error
    if failures:
        kind = Unreachable if all(isinstance(error, Unreachable) for error in failures) else UserError
        raise kind(
            f"{'; '.join(dict.fromkeys(map(str, failures)))}.\n"
            f"Try again, set SQUADLAB_MIRROR to another address, or put your own copy in {data_dir}."
        )


def _get_glove(path: Path, sha1: str, dead_addresses: dict[str, str]) -> None:
    def unpack(archive: Path) -> None:
        with temporary_beside(path) as temporary:
            try:
                with zipfile.ZipFile(archive) as members, members.open(path.name) as member:
                    _copy(member.read, temporary, path.name, members.getinfo(path.name).file_size)
            except (zipfile.BadZipFile, KeyError, EOFError, zlib.error) as error:
                raise UserError(f"{GLOVE_ARCHIVE} is damaged or does not hold {path.name}") from error
            _verify(path.name, "sha1", sha1, temporary)
            temporary.replace(path)

    archive = path.with_name(GLOVE_ARCHIVE)  # Kept, because it holds the other sizes too.
    if not archive.exists():
        return _download(archive, GLOVE_ADDRESSES, unpack, dead_addresses)
    try:
        unpack(archive)
    except UserError as error:
        raise UserError(f"{error} (move {archive} away to download it afresh)") from error


def _download(
    path: Path, addresses: tuple[str, ...], verify: Callable[[Path], None], dead_addresses: dict[str, str]
) -> None:
    """Keep the first copy that verifies."""
    mirror = os.environ.get("SQUADLAB_MIRROR")
    if mirror and not mirror.startswith(("http://", "https://")):
        raise UserError(f"SQUADLAB_MIRROR must start with http:// or https://, but is {mirror!r}")
    failures = []
    for address in [mirror.rstrip("/")] if mirror else addresses:
        try:
            with (
                _connect(address, path.name, dead_addresses) as response,
                temporary_beside(path) as temporary,
            ):
                _copy(partial(_receive, response, path.name), temporary, path.name, response.length)
                verify(temporary)
                temporary.replace(path)
                return
        except UserError as error:
            failures.append(error)
    raise min(failures, key=lambda error: isinstance(error, Unreachable))  # A bad copy is the bigger news.


def _connect(address: str, name: str, dead_addresses: dict[str, str]) -> HTTPResponse:
    # In a thread, because urlopen's timeout leaves out the name look-up and restarts for each IP address.
    answer: futures.Future[HTTPResponse] = futures.Future()

    def ask() -> None:
        try:
            answer.set_result(urlopen(f"{address}/{name}", timeout=STALL_SECONDS))
        except (OSError, HTTPException, ValueError) as error:
            answer.set_exception(error)

    if address not in dead_addresses:
        threading.Thread(target=ask, daemon=True).start()
        try:
            return answer.result(CONNECT_SECONDS)
        except HTTPError as error:
            error.close()
            raise Unreachable(f"can't get {address}/{name} (HTTP {error.code})") from error
        except (OSError, HTTPException, ValueError, futures.TimeoutError) as error:
            dead_addresses[address] = str(getattr(error, "reason", error)) or "no answer"
    raise Unreachable(f"can't reach {address} ({dead_addresses[address]})")


def _receive(response: HTTPResponse, name: str, size: int) -> bytes:
    try:
        block = response.read(size)
        if not block and response.length:
            raise EOFError
    except (OSError, HTTPException, EOFError) as error:
        raise UserError(f"the download of {name} broke off") from error
    return block


def _copy(read: Callable[[int], bytes], target: Path, name: str, size: int | None) -> None:
    bar = tqdm(desc=name, total=size, unit="B", unit_scale=True, disable=None)
    with bar, target.open("wb") as file:
        while block := read(1 << 18):
            bar.update(file.write(block))
            if file.tell() > limits.MAX_DOWNLOAD_BYTES:
                raise UserError(f"{name} is larger than the limit of {limits.MAX_DOWNLOAD_BYTES:,} bytes")


def _verify(name: str, algorithm: str, expected: str, path: Path) -> None:
    digest = hashlib.new(algorithm)
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    if digest.hexdigest() != expected:
        raise UserError(f"{name} failed its checksum and was not kept")
