"""Put an export's files in their folder, in place of an earlier export's and of nobody else's."""

import hashlib
from contextlib import ExitStack
from pathlib import Path

from misscvae_lite.files import atomic_path

DIGESTS = "SHA256SUMS.txt"
SCORER = "score.R"
RETIRED = ["model/errors.csv"]  # files that only earlier formats have


def record_table_digests(folder: Path) -> None:
    """List each table's MD5, the one digest in base R, so that the scorer can tell a mixed set.

    Git and some transfers change line ends, so there is a digest for each kind.
    """
    rows = []
    for table in sorted(folder.glob("*.csv")):
        lines = table.read_bytes().splitlines()
        texts = [b"".join(line + end for line in lines) for end in (b"\n", b"\r\n")]
        rows.append(" ".join([table.name, *map(md5, texts)]))
    # The scorer needs about.csv, so with that last it notices a list that is cut short.
    _write_lines(folder / "digests.txt", rows[::-1])


def md5(content: bytes) -> str:
    return hashlib.md5(content, usedforsecurity=False).hexdigest()


def move_into_place(new: Path, target: Path, aside: Path) -> None:
    """Move the files of `new` to `target`, and those that they replace to `aside`.

    Every earlier file leaves before a new one comes, so a killed process never leaves a mixture.
    Meanwhile the record of digests lists both sets, so that the next export knows them as its own.
    """
    names = sorted(path.relative_to(new).as_posix() for path in new.rglob("*.*"))
    names.sort(key=lambda name: name != SCORER)
    record = target / DIGESTS
    earlier = record.read_text("utf-8", "replace").splitlines() if record.is_file() else []
    listed = {line[66:] for line in earlier}
    replaced = names + [name for name in RETIRED if name in listed]
    there = [name for name in replaced if (target / name).exists()]
    digests = _digests(new, names)
    own = [line[66:] for line in _digests(target, there) if line not in earlier + digests]
    if own or not listed <= set(replaced):
        raise FileExistsError(
            f"Exporting would replace {target / [*own, DIGESTS][0]}, which is your own file or has "
            "been edited. Move it, or export to another folder."
        )
    moves = [(target / name, aside / name) for name in there]
    moves += [(new / name, target / name) for name in reversed(names)]
    with ExitStack() as undo:
        _write_lines(record, earlier + digests)
        undo.callback(_write_lines, record, earlier)
        for source, place in moves:
            place.parent.mkdir(parents=True, exist_ok=True)
            source.replace(place)
            undo.callback(place.replace, source)
        _write_lines(record, digests)
        undo.pop_all()


def _digests(folder: Path, names: list[str]) -> list[str]:
    """The lines of these files in the format that `sha256sum --check` reads."""
    return [f"{hashlib.sha256((folder / n).read_bytes()).hexdigest()}  {n}" for n in names]


def _write_lines(path: Path, lines: list[str]) -> None:
    with atomic_path(path) as scratch:
        scratch.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8", newline="\n")
