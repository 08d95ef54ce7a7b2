"""The blocks of a page that a run rewrites. Each lies between `<!-- name -->` and `END`."""

from pathlib import Path

README = Path(__file__).parent.parent / "README.md"
PERFORMANCE = README.parent / "docs" / "performance.md"
END = "<!-- end -->"


def _split(page, name):
    """Into what is before the block, in it, and after it."""
    text, start = page.read_text(), f"<!-- {name} -->"
    first = text.index(start) + len(start)
    last = text.index(END, first)
    return text[:first], text[first:last], text[last:]


def write(page, name, text):
    before, _, after = _split(page, name)
    page.write_text(f"{before}\n{text}\n{after}")


def table(rows):
    headings, *lines = (f"| {' | '.join(row)} |" for row in rows)
    return "\n".join([headings, "|---" * headings.count(" |") + "|", *lines])


def read_table(page, name):
    """Returns each row as a dict, by its headings."""
    lines = _split(page, name)[1].strip().splitlines()
    rows = [line[2:-2].split(" | ") for line in lines]
    return [dict(zip(rows[0], row, strict=True)) for row in rows[2:]]
