"""Examples that the user's own function makes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from airflow_tfrecord.errors import BadInputError, InvalidSpecError
from airflow_tfrecord.sources.base import Encoders, Listing, ListingContext, Source
from airflow_tfrecord.sources.payloads import RECORD
from airflow_tfrecord.sources.units import Unit
from airflow_tfrecord.spec.arguments import COLUMNS, require
from airflow_tfrecord.spec.templates import is_template

if TYPE_CHECKING:
    from airflow_tfrecord.sources.rows import Read


@dataclass(frozen=True, repr=False)
class FunctionSource(Source):
    """A function that is called once, or once for each of ``args``, in parallel."""

    function: Callable[..., Any]
    _: KW_ONLY
    args: Sequence[Any] | None = field(default=None, repr=False)

    templated_fields: ClassVar[tuple[str, ...]] = ("args",)
    yields_objects: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not callable(self.function):
            raise InvalidSpecError(
                f"Pass the function itself, not {self.function!r}. Its arguments go in args."
            )
        if self.args is not None and not is_template(self.args):
            if isinstance(self.args, str | bytes | Mapping | set | frozenset) or not isinstance(
                self.args, Iterable
            ):
                raise InvalidSpecError(f"args must be a list, with an item for each call, not {self.args!r}.")
            object.__setattr__(self, "args", list(self.args))

    def listing(self, context: ListingContext = ListingContext()) -> Listing:
        # An argument may be a secret, so a call is named by its position.
        name = getattr(self.function, "__name__", "function")
        if self.args is None:
            return Listing([Unit(f"{name}()")])
        return Listing([Unit(f"{name}(args[{index}])", start=index) for index in range(len(self.args))])

    def call(self, unit: Unit) -> Any:
        return self.function() if self.args is None else self.function(self.args[unit.start])


@dataclass(frozen=True, kw_only=True, repr=False)
class Generator(FunctionSource):
    """
    A function that yields ``(key, example)``, as a TFDS builder's ``_generate_examples`` does.

    :param function: The function. It may be defined in the DAG file.
    :param args: If given, the function is called once with each of these, in parallel.
    """

    def read(self, unit: Unit, encoders: Encoders) -> Iterator[Read]:
        from airflow_tfrecord.schema.spelling import Spelling
        from airflow_tfrecord.sources.batching import batch_examples

        examples = self.call(unit)
        if not hasattr(examples, "__iter__") or isinstance(examples, Mapping):
            raise BadInputError(
                f"{unit.name} must yield (key, example), but returned {type(examples).__name__}."
            )
        if self._change:
            examples = (tuple(map(self._change, each)) if type(each) is tuple else each for each in examples)
        return batch_examples(examples, Spelling(), encoders, keyed=True)


@dataclass(frozen=True, kw_only=True, repr=False)
class TFDataset(FunctionSource):
    """
    A function that returns a finite ``tf.data.Dataset`` of dicts, or of ``(key, dict)``.

    :param function: The function. It may be defined in the DAG file.
    :param args: If given, the function is called once with each of these, in parallel.
    :param key: For dicts, the feature that identifies an example. By default its position does.
    """

    key: str | Sequence[str] | None = None

    templated_fields: ClassVar[tuple[str, ...]] = ("args", "key")

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self, key=COLUMNS)

    def read(self, unit: Unit, encoders: Encoders) -> Iterator[Read]:
        import tensorflow as tf

        from airflow_tfrecord.schema.spelling import Spelling
        from airflow_tfrecord.sources.batching import batch_examples

        dataset = self.call(unit)
        if not isinstance(dataset, tf.data.Dataset):
            raise BadInputError(f"{unit.name} must return a tf.data.Dataset, not {type(dataset).__name__}.")
        spec = dataset.element_spec
        keyed = isinstance(spec, tuple) and len(spec) == 2 and isinstance(spec[0], tf.TensorSpec)
        is_record = RECORD in encoders and tf.TensorSpec((), tf.string) == (spec[1] if keyed else spec)
        if not is_record and not isinstance(spec[1] if keyed else spec, Mapping):
            raise BadInputError(f"{unit.name} has elements of {spec}. Map each to a dict of named features.")
        if dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
            raise BadInputError(f"{unit.name} never ends. Take its repeat() away.")

        def plain(tensor: Any) -> Any:
            if isinstance(tensor, tf.SparseTensor):
                tensor = tf.sparse.to_dense(tf.sparse.reorder(tensor))
            return tensor.to_list() if isinstance(tensor, tf.RaggedTensor) else tensor.numpy()

        examples = (tf.nest.map_structure(plain, element) for element in dataset)
        return batch_examples(examples, Spelling("tensor"), encoders, keyed=keyed or is_record)
