"""What dividing rows among the splits needs to know of all of them: the classes' sizes, and the repeats."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from airflow_tfrecord.errors import BadInputError
from airflow_tfrecord.pipeline.exchange import Exchange
from airflow_tfrecord.pipeline.repeats import repeated_keys, shared_values
from airflow_tfrecord.pipeline.strata import find_strata
from airflow_tfrecord.spec.checks import Checks
from airflow_tfrecord.splitting.rule import Rule
from airflow_tfrecord.staging.division import Division
from airflow_tfrecord.staging.prepared import Prepared, save
from airflow_tfrecord.staging.settings import Settings
from airflow_tfrecord.storage.checked import content_hash


@dataclass(frozen=True)
class Divider:
    """Divides the rows of one build."""

    exchange: Exchange
    settings: Settings
    rule: Rule | None
    checks: Checks

    @property
    def compared(self) -> tuple[str, ...]:
        """The columns of which no value may be in two splits."""
        return () if isinstance(self.checks.disjoint_splits, bool) else tuple(self.checks.disjoint_splits)

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that the rows are divided or compared by, whether or not they are stored."""
        return (*(self.rule.columns if self.rule else ()), *self.compared)

    @property
    def keys_matter(self) -> bool:
        """Whether more than the shuffled order depends on which row has which key."""
        ordering = self.settings.ordering
        is_divided = self.settings.ratios or self.columns
        return (
            bool(is_divided) or ordering.repeats == "first" or (ordering.uses_keys and not ordering.shuffle)
        )

    def divide(self, prepared: Prepared, *, within_splits: bool = False) -> Prepared:
        """
        Stage what the rule needs to know of all rows, and deal with keys that it puts into two splits.

        :param within_splits: Deal with all repeated keys, as encode will not see these rows.
        """
        division, rule, sources = Division(), self.rule, prepared.undivided
        if prepared.assigner:
            prepared.assigner.check()
        if sources and rule and rule.needs_strata:
            division = Division(find_strata(self.exchange, prepared))
            prepared = self._with(prepared, division)
        keys, originals = [set(source.key) for source in sources], prepared.originals.sources
        may_part = rule and not all(key == keys[0] >= set(rule.columns) for key in keys)
        are_unique = self.settings.ordering.repeats != "keep" and any(source.has_keys for source in sources)
        if not are_unique or not (may_part or within_splits):
            return prepared
        found = repeated_keys(self.exchange, [prepared.originals], within_splits=within_splits)
        if not found.total:
            return prepared
        if self.settings.on_duplicate == "error":
            advice, where = "Make the keys unique", "" if within_splits else " would be in two splits"
            cause = max(source.cause_of_duplicates for source in originals)
            if not any(source.units[0].is_unordered for source in sources):
                advice += ', or set on_duplicate="first" to keep only the first row of each'
            raise BadInputError(
                f"Duplicate keys{where}: {found.total:,}, such as {found.shown}. {advice}.{cause}"
            )
        where = "" if within_splits else " in another split"
        note = f"Dropped {len(found.later_rows):,} rows that repeat the key of an earlier row{where}."
        prepared = replace(prepared, notes=[*prepared.notes, note])
        return self._with(prepared, replace(division, repeats=found.later_rows.tobytes()))

    def check_keys_across(self, inputs: Sequence[Prepared]) -> None:
        """Refuse a key that is in two sources of a ``Concat``, whose rows were divided each on their own."""
        keyed = [e.originals for e in inputs if any(s.has_keys and s.units for s in e.originals.sources)]
        if not keyed[1:] or self.settings.ordering.repeats == "keep":
            return
        if (found := repeated_keys(self.exchange, keyed, within_splits=True)).total:
            raise BadInputError(
                f"Duplicate keys in sources that are packed on their own: {found.total:,}, such as "
                f"{found.shown}. Make the keys unique, or move Pack to the steps of their Concat."
            )

    def find_leak(self, inputs: Sequence[Prepared]) -> str | None:
        """Apply the check ``disjoint_splits``, and say how it fails."""
        splits = {split for each in inputs for split in each.splits}
        # One source never has a key in two splits.
        is_one_source = bool(self.settings.ratios or self.rule)
        if not self.checks.disjoint_splits or len(splits) < 2 or (is_one_source and not self.compared):
            return None
        found = shared_values(self.exchange, [each.originals for each in inputs], self.compared)
        what = " and ".join(f'"{name}"' for name in self.compared) or "key"
        failure = f"disjoint_splits: expected no shared {what}, found {found.total:,}, such as {found.shown}"
        return failure if found.total else None

    def _with(self, prepared: Prepared, division: Division) -> Prepared:
        content = content_hash(division)
        save(self.exchange.area.division(content), division)
        return replace(prepared, division=content)
