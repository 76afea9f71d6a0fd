"""Pickling users' functions so that a worker can load them, wherever they were defined."""

import dataclasses
import io
import marshal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import xxhash

from airflow_tfrecord.engine.beam_compat import vendored_cloudpickle
from airflow_tfrecord.engine.by_name import NewType, like_functions
from airflow_tfrecord.errors import InvalidSpecError

# Later versions give other bytes for the same code, by what else refers to its parts.
_MARSHAL_WITHOUT_REFERENCES = 2
# The modules to pickle by value are a global setting of cloudpickle.
_lock = threading.RLock()


def dumps(work: object, *, for_cluster: bool = False) -> bytes:
    """Pickle by name what a worker can import, and the rest, such as a DAG file's functions, by value."""
    with like_functions():
        return _pickle(work, _is_installed if for_cluster else _is_importable)[0]


def identity(own: object) -> str:
    """Name an object by its state, its class's code and the globals that this uses. A change changes it."""
    classes = [
        cls for cls in type(own).__mro__[:-1] if not cls.__module__.startswith(("apache_beam.", "typing"))
    ]
    members = [
        [(name, value) for name, value in vars(cls).items() if name == "__init__" or name[:2] != "__"]
        for cls in classes
    ]
    pickled, modules = _pickle((type(own).__qualname__, members, vars(own)), _is_installed)
    # Their files too, as a function inside a decorator may be pickled by its name alone.
    return xxhash.xxh3_128_hexdigest(b"".join([pickled, *_contents(modules)]))


def own_code(work: object) -> list[bytes]:
    """Return the user's own files that a function or a transform comes from, or refers to."""
    with like_functions():
        return _contents(_pickle(work, _is_installed)[1])


@contextmanager
def by_value(work: object) -> Iterator[None]:
    """
    Make Beam and Dask, which pickle a pipeline themselves, send by value what a cluster cannot import.

    Dask tries the standard pickler first, which gives up only on what is in no loaded module.
    """
    with _lock, like_functions(), ExitStack() as undo:
        modules = _pickle(work, _is_installed)[1]
        for module in modules:
            for pickler in (cloudpickle, vendored_cloudpickle()):
                pickler.register_pickle_by_value(module)
                undo.callback(pickler.unregister_pickle_by_value, module)
            undo.callback(sys.modules.__setitem__, module.__name__, sys.modules.pop(module.__name__))
        yield


def _contents(modules: list[ModuleType]) -> list[bytes]:
    files = sorted(Path(str(module.__file__)) for module in modules)
    return [file.read_bytes() for file in files if file.is_file()]


def _pickle(work: object, has_module: Callable[[ModuleType], bool]) -> tuple[bytes, list[ModuleType]]:
    buffer = io.BytesIO()
    pickler = _Pickler(buffer, has_module)
    with _lock:
        try:
            pickler.dump(work)
        except Exception as error:
            raise InvalidSpecError(
                f"A function, argument or connector cannot be sent to the workers: {error}. "
                "Open files, connections and locks inside the function that uses them."
            ) from None
        finally:
            for module in pickler.by_value:
                cloudpickle.unregister_pickle_by_value(module)
    return buffer.getvalue(), pickler.by_value


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, has_module: Callable[[ModuleType], bool]) -> None:
        super().__init__(file)
        self.by_value: list[ModuleType] = []
        self._has_module = has_module
        self._seen = {"__main__", *cloudpickle.list_registry_pickle_by_value()}

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, CodeType):
            # cloudpickle would drop the file's name, without which a traceback cannot show the user's lines.
            return marshal.loads, (marshal.dumps(obj, _MARSHAL_WITHOUT_REFERENCES),)
        if type(obj).__module__ == "dataclasses":
            # A dataclass that is sent by value holds markers, such as MISSING, that must not be copied.
            for name in (name for name, marker in vars(dataclasses).items() if marker is obj):
                return getattr, (dataclasses, name)
        if isinstance(obj, FunctionType | type | ModuleType):
            self._consider(obj.__name__ if isinstance(obj, ModuleType) else obj.__module__)
        elif isinstance(wrapped := getattr(obj, "__dict__", {}).get("__wrapped__"), FunctionType):
            self._consider(wrapped.__module__)
        elif isinstance(obj, NewType):
            self._consider(obj.__module__)
        return super().reducer_override(obj)

    def _consider(self, name: str) -> None:
        if name not in self._seen:
            self._seen.add(name)
            module = sys.modules.get(name)
            if module and getattr(module, "__file__", None) and not self._has_module(module):
                cloudpickle.register_pickle_by_value(module)
                self.by_value.append(module)


def _is_importable(module: ModuleType) -> bool:
    """Tell whether a new process would find the module. Airflow loads a DAG file under a made-up name."""
    top = module.__name__.partition(".")[0]
    return any(finder.find_spec(top, None) for finder in sys.meta_path)


def _is_installed(module: ModuleType) -> bool:
    """Tell a library, which a cluster has to have, from the user's own files, which travel with the job."""
    top, file = module.__name__.partition(".")[0], Path(str(module.__file__))
    is_library = top in (*sys.stdlib_module_names, "airflow_tfrecord") or file.suffix not in (".py", ".pyc")
    return is_library or not {"site-packages", "dist-packages"}.isdisjoint(file.parts)
