"""The commands for a version's life after publishing: ``promote``, ``release``, ``withdraw`` and ``list``."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click
import msgspec

from airflow_tfrecord.cli.terminal import print_table, printable
from airflow_tfrecord.errors import DatasetError, MissingInputError
from airflow_tfrecord.storage.checked import FORMAT
from airflow_tfrecord.storage.location import Location

if TYPE_CHECKING:
    from airflow_tfrecord.catalog.lifecycle import Change
    from airflow_tfrecord.catalog.listing import ListedVersion

_MOST_CHANGES = 10


@click.command()
@click.argument("version_dir")
@click.option("--alias", required=True, metavar="NAME", help="Such as production.")
def promote(version_dir: str, alias: str) -> None:
    """Point an alias at a version. To roll back, give an older one."""
    from airflow_tfrecord.commit import aliases

    before, now = aliases.promote(version_dir, alias=alias), Location.parse(version_dir).url
    was = " already" if before == now else f", and no longer at {before}" if before else ""
    click.echo(printable(f'"{alias}" points at {now}{was}.'))


@click.command()
@click.argument("version_dir")
@click.option("--reason", required=True, metavar="TEXT", help="Why, for the history.")
@click.option("--undo", is_flag=True, help="Put a withdrawn version back.")
def withdraw(version_dir: str, reason: str, undo: bool) -> None:
    """Move a version aside, so that the latest is the one before."""
    from airflow_tfrecord.commit import withdrawal

    folder = withdrawal.withdraw(version_dir, reason=reason, undo=undo)
    click.echo(printable(f"{folder} is published." if undo else f"Withdrawn. Its files are in {folder}."))


@click.command()
@click.argument("version_dir")
def release(version_dir: str) -> None:
    """End a version's holds. Whoever is reading it may then find it changed or gone."""
    from airflow_tfrecord.catalog.lifecycle import this_user
    from airflow_tfrecord.catalog.versions import version_at
    from airflow_tfrecord.commit import holds

    ended = holds.release(version_at(version_dir), this_user())
    click.echo(printable("\n".join(f"Ended the hold by {hold.by}." for hold in ended) or "It has no hold."))


@click.command("list")
@click.argument("folder", metavar="DIR")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead of tables.")
def list_(folder: str, as_json: bool) -> None:
    """List the datasets of a data dir, or the versions of a dataset, with their aliases and holds."""
    from airflow_tfrecord.catalog.lifecycle import history_of
    from airflow_tfrecord.catalog.listing import datasets_in, versions_of

    root = Location.parse(folder)
    datasets = list(datasets_in(root))
    if not datasets:
        raise MissingInputError(f"{root} holds no dataset. Give a data dir, or the folder of a dataset.")
    if as_json:
        _print_as_json(datasets)
    elif datasets == [root]:
        headers = ["=Version", "State", ">Examples", ">Size", "Aliases", "Held"]
        print_table("", headers, list(map(_version_row, versions_of(root))))
        changes = history_of(root, most=_MOST_CHANGES)
        print_table("Latest changes", ["=When (UTC)", "What", "By"], list(map(_change_row, changes)))
    else:
        _print_datasets(root, datasets)


def _print_as_json(datasets: list[Location]) -> None:
    """Show all that can be read, and then fail for those that cannot."""
    from airflow_tfrecord.catalog.lifecycle import history_of
    from airflow_tfrecord.catalog.listing import versions_of

    listed, unreadable = [], []
    for dataset in datasets:
        try:
            listed.append(
                {"path": dataset.url, "versions": versions_of(dataset), "history": history_of(dataset)}
            )
        except DatasetError as error:
            unreadable.append({"path": dataset.url, "problem": str(error)})
    document = {"format": FORMAT, "datasets": listed, "unreadable": unreadable}
    click.echo(msgspec.json.format(msgspec.json.encode(document)))
    if unreadable:
        raise click.ClickException("\n".join(printable(each["problem"]) for each in unreadable))


def _print_datasets(root: Location, datasets: list[Location]) -> None:
    """Show all that can be read, and then fail for those that cannot."""
    from airflow_tfrecord.catalog.listing import versions_of

    rows, problems = [], []
    for dataset in datasets:
        try:
            cells = _dataset_row(versions_of(dataset))
        except DatasetError as error:
            cells = ["", "", "", "", "unreadable"]
            problems.append(str(error))
        rows.append([root.relative(dataset.url) or ".", *cells])
    print_table("", ["Dataset", ">Versions", "=Latest", ">Size", "Aliases", "Others"], rows)
    if problems:
        raise click.ClickException("\n".join(map(printable, problems)))


def _version_row(version: ListedVersion) -> list[str]:
    from rich.filesize import decimal

    return [
        version.version,
        ": ".join(filter(None, [version.state, version.reason])),
        f"{version.num_examples:,}",
        decimal(version.num_bytes),
        ", ".join(version.aliases),
        ", ".join(f"by {hold.by} until {hold.until:%Y-%m-%d %H:%M} UTC" for hold in version.holds),
    ]


def _dataset_row(versions: list[ListedVersion]) -> list[str]:
    from rich.filesize import decimal

    published = [each.version for each in versions if each.state == "published"]
    others = [f"{each.version} is {each.state}" for each in versions if each.state != "published"]
    return [
        f"{len(published):,}",
        next(iter(published), ""),
        decimal(sum(each.num_bytes for each in versions)),
        ", ".join(f"{alias}: {each.version}" for each in versions for alias in each.aliases),
        ", ".join(others + [f"{each.version} is held" for each in versions if each.holds]),
    ]


def _change_row(change: Change) -> list[str]:
    details = [
        change.alias and f"to {change.alias}",
        change.previous and f"in place of {change.previous}",
        None if change.examples is None else f"of {change.examples:,} examples",
        change.reason and f"({change.reason})",
    ]
    return [
        f"{change.at:%Y-%m-%d %H:%M:%S}",
        " ".join([change.action, change.version, *filter(None, details)]),
        change.by,
    ]
