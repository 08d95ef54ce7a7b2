"""What the operator must know: each remark once, with all that it applies to."""

import click

from leveret.cli.output import printable

MOST_NAMED = 20  # In a caution. All that is left out is named.
LEFT_OUT, CAUTIONS = "Not carried over", "Take note"


class Notes:
    def __init__(self) -> None:
        self._new: dict[str, dict[str, list[str]]] = {LEFT_OUT: {}, CAUTIONS: {}}
        self._known: set[tuple[str, str]] = set()

    def leave_out(self, why: str, subject: str = "") -> None:
        self._add(LEFT_OUT, why, subject)

    def caution(self, text: str, subject: str = "") -> None:
        self._add(CAUTIONS, text, subject)

    def _add(self, heading: str, text: str, subject: str) -> None:
        if (text, subject) not in self._known:
            self._known.add((text, subject))
            self._new[heading].setdefault(text, []).extend([subject] if subject else [])

    def show(self) -> None:
        """Those that have not been shown yet."""
        for heading, remarks in self._new.items():
            if remarks:
                click.echo(f"\n{heading}:")
            for text, subjects in remarks.items():
                click.echo(f"  {printable(text)}{':' if subjects else '.'}")
                most = MOST_NAMED if heading == CAUTIONS else len(subjects)
                for subject in sorted(subjects)[:most]:
                    click.echo(f"    {printable(subject)}")
                if len(subjects) > most:
                    click.echo(f"    and {len(subjects) - most} more")
            remarks.clear()
