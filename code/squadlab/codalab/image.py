"""A Dockerfile for the Python and the libraries that are running now."""

import ast
import platform
import sys
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from squadlab.errors import UserError

CHECKOUT_REQUIREMENTS = Path(__file__).resolve().parents[3] / "requirements.txt"


def dockerfile(own_modules: Iterable[Path]) -> str:
    wanted = [*_declared(), *(name for path in own_modules for name in _imported_by(path))]
    lines = [
        f"FROM python:{platform.python_version()}-slim",
        "RUN pip install --no-cache-dir" + "".join(f" \\\n    '{pin}'" for pin in _pinned(wanted)),
    ]
    return "\n".join(lines) + "\n"


def _declared() -> list[str]:
    if CHECKOUT_REQUIREMENTS.is_file():
        lines = CHECKOUT_REQUIREMENTS.read_text().splitlines()
        return [line for line in (line.partition("#")[0].strip() for line in lines) if line]
    try:
        return metadata.requires("squadlab") or []
    except metadata.PackageNotFoundError:
        raise UserError(
            f"There is no {CHECKOUT_REQUIREMENTS}. Make bundles from a whole checkout, or install squadlab."
        ) from None


def _imported_by(path: Path) -> Iterator[str]:
    """The distributions that a researcher's own module needs."""
    nodes = list(ast.walk(ast.parse(path.read_bytes())))
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module]
    packages = {name.partition(".")[0] for name in names}
    for package in sorted(packages - {*sys.stdlib_module_names, "squadlab", "tensorflow", "numpy"}):
        # Python 3.10 lists only the packages that setuptools built, so a namesake counts too.
        namesakes = [package for _ in metadata.distributions(name=package)]
        if not (distributions := metadata.packages_distributions().get(package, namesakes)):
            raise UserError(
                f"{path} imports {package}, which pip did not install, so the image would lack it. "
                "Keep the module in one file."
            )
        yield from distributions


def _pinned(wanted: list[str]) -> list[str]:
    """Each of `wanted` and all that it needs in turn, at the installed version."""
    pins: dict[str, str] = {}
    while wanted:
        requirement = Requirement(wanted.pop())
        name = canonicalize_name(requirement.name)
        if name in pins or (requirement.marker and not requirement.marker.evaluate({"extra": ""})):
            continue
        try:
            installed = metadata.distribution(name)
        except metadata.PackageNotFoundError:  # Another build stands in for it, as tensorflow-cpu can.
            pins[name] = f"{name}{requirement.specifier}"
            continue
        pins[name] = f"{name}=={Version(installed.version).public}"
        wanted += installed.requires or []
    return [pins[name] for name in sorted(pins)]
