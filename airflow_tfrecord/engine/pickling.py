"""Pickling users' functions so that a worker can load them, wherever they were defined."""

import io
import marshal
import sys
import threading
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from airflow_tfrecord.errors import InvalidSpecError

# The modules to pickle by value are a global setting of cloudpickle.
_lock = threading.Lock()


def dumps(work: object) -> bytes:
    """Pickle by name what a worker can import, and the rest, such as a DAG file's functions, by value."""
    buffer = io.BytesIO()
    pickler = _Pickler(buffer)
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
    return buffer.getvalue()


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.by_value: list[ModuleType] = []
        self._seen = {"__main__", *cloudpickle.list_registry_pickle_by_value()}

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, CodeType):
            # cloudpickle would drop the file's name, without which a traceback cannot show the user's lines.
            return marshal.loads, (marshal.dumps(obj),)
        if isinstance(obj, FunctionType | type) and (name := obj.__module__) not in self._seen:
            self._seen.add(name)
            module = sys.modules.get(name)
            if module and getattr(module, "__file__", None) and not _is_importable(name):
                cloudpickle.register_pickle_by_value(module)
                self.by_value.append(module)
        return super().reducer_override(obj)


def _is_importable(name: str) -> bool:
    """Tell whether a new process would find the module. Airflow loads a DAG file under a made-up name."""
    top = name.partition(".")[0]
    return any(finder.find_spec(top, None) for finder in sys.meta_path)
