"""Draws the throughput ratios as bars."""

from pathlib import Path

FILE = Path(__file__).parent.parent / "docs" / "throughput.svg"
WIDTH, LEFT, TOP, ROW, LONGEST_BAR = 720, 130, 44, 26, 530


def save(ratios):
    scale, bottom = LONGEST_BAR / max(ratios.values()), TOP + ROW * len(ratios)
    shapes = [
        f'<rect width="{WIDTH}" height="{bottom + 28}" fill="#fff"/>',
        '<text x="16" y="26" font-weight="600">Messages a second, as a multiple of RabbitMQ</text>',
    ]
    for row, (name, ratio) in enumerate(ratios.items()):
        y, length = TOP + ROW * row, ratio * scale
        shapes += [
            f'<text x="{LEFT - 8}" y="{y + 14}" text-anchor="end">{name}</text>',
            f'<rect x="{LEFT}" y="{y}" width="{length:.0f}" height="18" fill="#2f7d5f"/>',
            f'<text x="{LEFT + max(length, scale) + 6:.0f}" y="{y + 14}">{ratio:.1f}x</text>',
        ]
    one = round(LEFT + scale)
    shapes += [
        f'<path d="M{one} {TOP - 4}V{bottom}" stroke="#e8590c" stroke-width="2"/>',
        f'<text x="{one}" y="{bottom + 16}" text-anchor="middle">RabbitMQ</text>',
    ]
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 28}"'
        ' font-family="sans-serif" font-size="13" fill="#222">'
    )
    FILE.write_text("\n".join([head, *shapes, "</svg>\n"]))
