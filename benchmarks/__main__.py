"""Measure, and write the tables and the chart of docs/performance.md. Given cases, only print those."""

import os
import platform
import re
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from benchmarks.cases import BESIDE_PEERS, BESIDE_THE_PLAIN_BUILD, LARGE_RECORDS, OTHERS, Case
from benchmarks.chart import chart
from benchmarks.measure import FOLDER, Measurement
from benchmarks.peers import Peer

PAGE = Path("docs/performance.md")
CASES = BESIDE_PEERS | BESIDE_THE_PLAIN_BUILD | LARGE_RECORDS | OTHERS
_OURS = ["Work", "Time", "Largest process"]


def main(names: list[str]) -> None:
    """Print each row as it is measured. It needs Linux."""
    FOLDER.mkdir(exist_ok=True)
    if unknown := set(names) - CASES.keys():
        raise SystemExit(f"There is no case {min(unknown)}. There are: {', '.join(CASES)}.")
    with_peers = [*_OURS, "Peer", "Its time", "We take"]
    if names:
        _table(with_peers, (row for name in names for row in _beside_peers(name)))
        return
    sections = {
        "machine": _machine(),
        "peers": _table(with_peers, (row for name in BESIDE_PEERS for row in _beside_peers(name))),
        "builds": _table(
            [*_OURS, "Time for each row, beside flights x10"],
            map(_beside_the_plain_build, BESIDE_THE_PLAIN_BUILD),
        ),
        "records": _table(_OURS, map(_own_cells, LARGE_RECORDS)),
    }
    text = PAGE.read_text()
    for name, section in sections.items():
        before, start, _, end, after = re.split(rf"(<!-- {name} -->\n)(.*?)(<!-- end -->)", text, flags=re.S)
        text = f"{before}{start}{section}\n{end}{after}"
    PAGE.write_text(text)
    (PAGE.parent / "images/speed.svg").write_text(chart(list(_bars())))


@cache
def _measured(name: str) -> tuple[Measurement, list[Peer]]:
    case: Case = CASES[name]
    ours, peers = case.ours(), [peer() for peer in case.peers]
    for title, theirs in peers:
        if ours.examples != theirs.examples:
            raise SystemExit(
                f"{case.title}: we wrote {ours.examples} examples, and {title} {theirs.examples}."
            )
    return ours, peers


def _own_cells(name: str) -> list[str]:
    ours, _ = _measured(name)
    return [
        CASES[name].title,
        f"{ours.seconds:.1f} s",
        f"{ours.peak_bytes / 1e6:,.0f} MB" if ours.peak_bytes else "",
    ]


def _beside_peers(name: str) -> Iterator[list[str]]:
    (ours, peers), own = _measured(name), _own_cells(name)
    for title, theirs in peers:
        ratio = ours.seconds / theirs.seconds
        share = f"{ratio:.2f} times as long" if ratio >= 1 else f"1/{1 / ratio:.{int(ratio > 0.1)}f} of it"
        yield [*own, title, f"{theirs.seconds:.1f} s", share]
        own = [""] * len(own)
    if not peers:
        yield own


def _beside_the_plain_build(name: str) -> list[str]:
    ours, plain = (_measured(each)[0] for each in (name, "flights10"))
    return [*_own_cells(name), f"{ours.seconds / ours.examples / (plain.seconds / plain.examples):.2f} times"]


def _bars() -> Iterator[tuple[str, float]]:
    """DuckDB and the tokenizer alone do another job, and so are left out."""
    for name, case in BESIDE_PEERS.items():
        ours, peers = _measured(name)
        for title, theirs in peers:
            if not title.startswith(("Ours", "DuckDB", "The tokenizer")):
                peer = re.split(r" \(|,", title.replace("`", ""))[0]
                yield f"{case.title}, against {peer}", theirs.seconds / ours.seconds


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [f"| {' | '.join(header)} |", "|---" * len(header) + "|"]
    print(*lines, sep="\n")
    for row in rows:
        lines.append(f"| {' | '.join(row)} |")
        print(lines[-1], flush=True)
    return "\n".join(lines)


def _machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = f"{len(os.sched_getaffinity(0))} cores ({model[1] if model else platform.machine()})"
    return f"All figures are from one run, on {cores} with Python {platform.python_version()}."


if __name__ == "__main__":
    main(sys.argv[1:])
