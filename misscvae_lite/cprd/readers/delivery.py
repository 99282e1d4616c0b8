"""Find the files of a delivery, inside archives too, and group an extract's parts by table."""

import glob
import re
from collections import defaultdict
from pathlib import Path

from misscvae_lite.data.reading.archives import USE_7ZIP, Part

PART = re.compile(r"(.*?)_?extract_([a-z]+)_(\d+)(?:_[^.]*)?(?:\.txt)?(?:\.gz|\.zip|\.7z)?", re.I)


def matching(pattern: Path) -> list[Path]:
    """Return the files that a name means. Only `*` is special, so brackets in names are safe."""
    found = glob.glob(glob.escape(str(pattern)).replace("[*]", "*"))
    return sorted(map(Path, found))


def parts_in(paths: list[Path]) -> list[Part]:
    """Return the files at or under `paths`, looking inside zip archives."""
    files = sorted(file for top in paths for file in (top, *top.rglob("*")) if file.is_file())
    return [part for file in files if file.name[0] != "." for part in Part(file).contents()]


def _part_name(part: Part) -> re.Match[str] | None:
    """Read a part's prefix, table and number from its name, or else from its archive's."""
    return next(filter(None, map(PART.fullmatch, part.names[:2])), None)


def set_of(part: Part) -> str:
    """Return a part's prefix, such as name_set1."""
    return named[1].lower() if (named := _part_name(part)) else ""


def tables_in(parts: list[Part], tables: list[str]) -> dict[str, list[Part]]:
    """Return the parts of each of `tables`, and refuse a run of numbers with a gap or a repeat."""
    runs: dict[tuple[str, str], dict[int, Part]] = defaultdict(dict)
    for part in sorted(parts, key=lambda part: (part.name.lower().endswith(".7z"), part.depth)):
        if not (named := _part_name(part)):
            if re.search(rf"extract_({'|'.join(tables)})_\d", part.name, re.I):
                raise ValueError(f"{part} is not named as a part is. Rename it, or move it away.")
            if part.name.lower().endswith(".7z") and re.search(r"extract|set\d", part.name, re.I):
                raise ValueError(f"{part} is a 7z archive, which may hold parts. {USE_7ZIP}")
        elif named[2].lower() in tables:
            first = runs[named[2].lower(), named[1].lower()].setdefault(int(named[3]), part)
            same_name = first.name.removesuffix(".gz") == part.name.removesuffix(".gz")
            still_packed = (same_name and first.depth < part.depth) or part.name.endswith(".7z")
            if first != part and not still_packed:
                raise ValueError(f"{first} and {part} are the same part. Keep one.")
    found: dict[str, list[Part]] = {table: [] for table in tables}
    for (table, _), run in sorted(runs.items()):
        for expected, number in enumerate(sorted(run), start=min(*run, 1)):
            if number != expected:
                raise ValueError(f"Part {expected:03d} is missing before {run[number]}. Fetch it.")
            found[table].append(run[number])
    return found
