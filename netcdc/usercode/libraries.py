"""Tells installed libraries, which every worker must have, from the user's own modules."""

import json
import os
import site
import sys
import sysconfig
from functools import cache, lru_cache
from importlib.machinery import ModuleSpec
from pathlib import Path
from urllib.parse import unquote, urlparse

PACKAGE = Path(__file__).parent.parent
_PYTHON = Path(sysconfig.get_path("stdlib"))  # Now, as this imports, and imports come back here.


def finds_own(spec: ModuleSpec | None, home: Path | None = None) -> bool:
    """Whether the module or package that `spec` describes is the user's own."""
    if spec is None:
        return False
    if spec.has_location:
        return is_own(spec.name, spec.origin, home)
    folders = list(spec.submodule_search_locations or ())  # A namespace package may have several.
    return bool(folders) and all(is_own(spec.name, f"{f}/__init__.py", home) for f in folders)


def is_own(name: str, file: str | None, home: Path | None = None) -> bool:
    """Whether the module `name` in `file` is the user's source, and not part of a library.

    What lies in `home` or beside the calling program is the user's, even if that folder is also
    on PYTHONPATH or installed as editable.
    """
    if not file or not file.endswith(".py") or _is_in_installation(file):
        return False
    path = Path(os.path.abspath(file))
    depth = name.count(".") + (path.name == "__init__.py")
    root = path.parents[min(depth, len(path.parents) - 1)].resolve()
    top = name.partition(".")[0]
    if top in installed_in(root):
        return False
    if root in (home and home.resolve(), _program_folder()):
        return True
    python_path = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    if root in (Path(folder).resolve() for folder in python_path) or root in _linked_folders():
        return False
    return not any(top in names and root.is_relative_to(project) for project, names in _editables())


def installed_in(folder: Path) -> frozenset[str]:
    """The top-level names that `pip install --target` has put in the folder."""
    try:
        return _recorded_names(folder, folder.stat().st_mtime_ns)
    except OSError:
        return frozenset()


@lru_cache(maxsize=256)
def _recorded_names(folder: Path, changed: int) -> frozenset[str]:
    lines = [line for record in folder.glob("*.dist-info/RECORD") for line in _lines(record)]
    return frozenset(line.split(",")[0].split("/")[0].removesuffix(".py") for line in lines)


@cache
def _is_in_installation(file: str) -> bool:
    path = Path(file)
    if {"site-packages", "dist-packages"} & set(path.parts):
        return True
    return any(map(path.is_relative_to, [PACKAGE, _PYTHON, *_sites()]))


def _program_folder() -> Path:
    """The folder that Python put first on the path: the script's, or else the current one."""
    main = vars(sys.modules["__main__"])
    is_script = main.get("__file__") and not main.get("__spec__")
    return Path(main["__file__"]).resolve().parent if is_script else Path.cwd()


def _sites() -> list[Path]:
    return [*map(Path, site.getsitepackages()), Path(site.getusersitepackages())]


@cache
def _linked_folders() -> set[Path]:
    """The folders that .pth files put on the path, as most editable installs do."""
    return {
        (folder / line).resolve()
        for folder in _sites()
        for file in folder.glob("*.pth")
        for line in _lines(file)
        if line and not line.startswith(("#", "import ", "import\t"))
    }


@cache
def _editables() -> list[tuple[Path, list[str]]]:
    """The folder and top-level names of each project that setuptools serves by an import hook."""
    projects = []
    for folder in _sites():
        for file in folder.glob("*.dist-info/direct_url.json"):
            origin = json.loads(file.read_bytes())
            names = file.with_name("top_level.txt")
            if origin.get("dir_info", {}).get("editable") and names.exists():
                project = Path(unquote(urlparse(origin["url"]).path)).resolve()
                projects.append((project, _lines(names)))
    return projects


def _lines(file: Path) -> list[str]:
    return os.fsdecode(file.read_bytes()).splitlines()
