"""Runs a user's Python file with helper modules of its own.

A helper is any module that the file imports and that is no installed library. Python keeps one
module of each name for a whole process, so a second job would get the first one's `helpers.py`.
A Script therefore gives its code an `__import__` of its own, and keeps the helpers to itself. They
are in `sys.modules` only while one of them loads, since dataclasses and pickle look there.
"""

import builtins
import hashlib
import importlib
import linecache
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.machinery import FrozenImporter, ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from netcdc.usercode.libraries import finds_own, installed_in

# Goes before the name of a helper when a module of the calling program or of Python has that name.
_ALIAS = "_netcdc_"
_LOADING = threading.RLock()  # sys.modules and sys.path belong to all threads.


class Script:
    """One run of a Python file. Each helper is read from its source once, when first imported."""

    def __init__(self, path: Path) -> None:
        self.digests: dict[str, str] = {}  # Of each helper's source, by its file.
        self.builtins = vars(builtins) | {"__import__": self}
        self._path = path.absolute()
        self._folders = [str(self._path.parent)]  # And those that its code adds to sys.path.
        self._modules: dict[str, ModuleType] = {}
        self._names: dict[str, str] = {}  # The name in sys.modules of each top-level helper.
        self._imported: dict[tuple[Any, ...], ModuleType] = {}
        self._thread: int | None = None  # The one that is loading a helper.

    def run(self, source: str, name: str) -> dict[str, Any]:
        """The names that the file defines. Raises whatever its code raises."""
        importlib.invalidate_caches()
        file = str(self._path)
        linecache.cache.pop(file, None)
        module = self._modules[name] = ModuleType(name)
        vars(module).update(__file__=file, __builtins__=self.builtins)
        if installed_in(self._path.parent) and self._folders[0] not in sys.path:
            sys.path.append(self._folders[0])
        with self._loading():
            exec(compile(source, file, "exec"), vars(module))
        return vars(module)

    def owns(self, name: str) -> bool:
        """Whether `import name` means a helper."""
        top = name.partition(".")[0]
        return top in self._names or self._find_helper(top) is not None

    def __call__(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        """`__import__`. A mapper may import for every record, so the answers are kept."""
        package = globals.get("__package__") if level and globals else None
        key = name, tuple(fromlist or ()), level, package
        if key not in self._imported:
            if level or self.owns(name):
                with self._loading():
                    actual = name if level else self._actual(name)
                    self._imported[key] = __import__(actual, globals, None, fromlist, level)
            else:
                self._imported[key] = __import__(name, globals, None, fromlist)
        return self._imported[key]

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """As a finder on sys.meta_path."""
        if threading.get_ident() != self._thread:
            return None
        if path is not None:
            spec = PathFinder.find_spec(name, list(path)) if self._has(name) else None
        elif name in sys.stdlib_module_names:
            return None  # A library asks. The script's own code would ask for the alias.
        elif spec := self._find_helper(name.removeprefix(_ALIAS)):
            self._names.setdefault(spec.name, name)
            spec.name = name
        if spec and spec.submodule_search_locations:
            # A namespace package would look for its folders again, on a path that lacks ours.
            spec.submodule_search_locations = list(spec.submodule_search_locations)
        if spec and spec.origin and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.origin, self)
        return spec

    def _find_helper(self, top: str) -> ModuleSpec | None:
        if top == "__main__" or top in sys.builtin_module_names or FrozenImporter.find_spec(top):
            return None
        if top == self._path.stem and top in sys.stdlib_module_names:
            return None  # A job in csv.py that imports csv does not mean itself.
        spec = PathFinder.find_spec(top, [*self._folders, *sys.path])
        return spec if finds_own(spec, self._path.parent) else None

    def _actual(self, name: str) -> str:
        top, dot, rest = name.partition(".")
        is_taken = top in sys.modules or top in sys.stdlib_module_names
        return self._names.setdefault(top, _ALIAS + top if is_taken else top) + dot + rest

    def _has(self, name: str) -> bool:
        return name in self._modules or name.partition(".")[0] in self._names.values()

    @contextmanager
    def _loading(self) -> Iterator[None]:
        """Lets Python's import system see the helpers, and then leaves it as it was."""
        with _LOADING:
            if self._thread is not None:
                yield
                return
            path = sys.path.copy()
            displaced = {name: sys.modules[name] for name in self._modules if name in sys.modules}
            sys.modules.update(self._modules)
            sys.meta_path.insert(0, self)
            self._thread = threading.get_ident()
            try:
                yield
            finally:
                self._thread = None
                sys.meta_path.remove(self)
                for name in filter(self._has, list(sys.modules)):
                    self._modules[name] = sys.modules.pop(name)
                sys.modules.update(displaced)
                self._take_folders([folder for folder in sys.path if folder not in path])

    def _take_folders(self, added: list[str]) -> None:
        """A folder of libraries stays on sys.path, as the libraries stay in sys.modules."""
        for folder in added:
            self._folders.append(folder)
            if not installed_in(Path(folder)):
                sys.path.remove(folder)


class _Loader(SourceFileLoader):
    def __init__(self, name: str, file: str, script: Script) -> None:
        super().__init__(name, file)
        self._script = script

    def get_code(self, name: str) -> CodeType:
        """Never from cached bytecode, which misses an edit of the same size in the same second."""
        source = self.get_data(self.path)
        self._script.digests[self.path] = hashlib.sha256(source).hexdigest()
        linecache.cache.pop(self.path, None)
        return compile(source, self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = self._script.builtins
        super().exec_module(module)
