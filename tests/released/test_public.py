"""Whatever a release has offered stays. public.txt lists it, and a line is never taken out."""

import importlib
import inspect
from pathlib import Path

from airflow_tfrecord.cli import main
from airflow_tfrecord.plugin import TFRecordPlugin
from airflow_tfrecord.provider_info import get_provider_info

MODULES = [
    "",
    ".sources",
    ".errors",
    ".transform",
    ".beam",
    ".operators",
    ".task_groups",
    ".sensors",
    ".assets",
    ".dag_factory",
]
# Of the classes that the package makes itself, or that it needs more methods of, users have only these.
MEMBERS = {
    "Column": ["dtype"],
    "CustomSource": ["parts", "batches", "templated_fields"],
    "DatasetError": ["retryable"],
    "DatasetSpec": ["split_names"],
    "ExportTFRecord": ["finalize"],
    "SplitInfo": ["num_examples", "from_xcom", "to_tfds"],
    "WriteSplit": ["finalize", "with_split"],
    "BuildDatasetGroup": ["output"],
}


def arguments(name, function):
    for index, parameter in enumerate(inspect.signature(function).parameters.values()):
        if (
            parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
            and parameter.name != "self"
        ):
            position = "" if parameter.kind == parameter.KEYWORD_ONLY else f" at {index}"
            is_plain = isinstance(parameter.default, bool | int | float | str | tuple | None)
            default = (
                f"={parameter.default!r}"
                if is_plain
                else ""
                if parameter.default is parameter.empty
                else "=..."
            )
            yield f"{name}({parameter.name}{default}{position})"


def offered():
    from airflow_tfrecord.export_spec import ExportSpec
    from airflow_tfrecord.transform.fitted import FittedTransform

    for suffix in MODULES:
        module = importlib.import_module(f"airflow_tfrecord{suffix}")
        for name in module.__all__:
            value, full = getattr(module, name), f"{suffix}.{name}"[1:]
            yield full
            yield from (f"{full}.{member}" for member in MEMBERS.get(name, ()) if hasattr(value, member))
            if inspect.isfunction(value):
                yield from arguments(full, value)
            elif name in ("PublishedDataset", "ExportInfo"):
                yield from (f"{full}.{field}" for field in value.__dataclass_fields__)
            elif inspect.isclass(value) and name != "Column" and suffix != ".errors":
                owners = [cls for cls in value.__mro__ if cls.__module__.startswith("airflow_tfrecord")]
                inits = [cls.__init__ for cls in owners if "__init__" in vars(cls)]
                for init in inits if suffix == ".operators" else inits[:1]:
                    yield from arguments(full, init)
    yield from arguments("export", ExportSpec)
    yield from (f"transform.load().{name}" for name in vars(FittedTransform) if name[0] != "_")
    yield from (f"macros.tfrecord.{macro.__name__}" for macro in TFRecordPlugin.macros)
    yield from (f"[tfrecord] {name}" for name in get_provider_info()["config"]["tfrecord"]["options"])
    for name, command in main.commands.items():
        yield f"airflow-tfrecord {name}"
        for option in command.params:
            flags = [flag for flag in (*option.opts, *option.secondary_opts) if flag[0] == "-"]
            yield from (
                f"airflow-tfrecord {name} {flag}" for flag in flags if not getattr(option, "hidden", False)
            )


def test_public_surface_is_the_listed_one():
    listed, found = set(Path(__file__).with_name("public.txt").read_text().splitlines()), set(offered())
    assert sorted(listed - found) == [], "These were released, and have to keep working."
    assert sorted(found - listed) == [], "Add these to public.txt, if they are to be kept for good."
