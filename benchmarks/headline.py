"""The README's table, which is picked from those of the manual."""

from benchmarks import pages
from benchmarks.perftest import DURABLE

RATES = "Leveret /s", "RabbitMQ /s"
SIZES = "Leveret", "RabbitMQ"
# The title, the part, the first cells of its row, and the columns.
PICKS = (
    ("Messages a second: 1 KB, with acks", "throughput", ["work-queue"], RATES),
    ("Persistent and confirmed", "throughput", ["durable"], RATES),
    ("Persistent and confirmed, by RabbitMQ's PerfTest", "perftest", [f"`{DURABLE}`"], RATES),
    ("Through pika, which is then the limit", "clients", ["pika", "100 in flight"], RATES),
    ("The first row, as plain Python", "plain", ["work-queue"], RATES),
    ("Messages of 1 MB", "throughput", ["large"], RATES),
    ("Start, ms", "footprint", ["Until the first connection is open, ms"], SIZES),
    ("Memory when idle, MB", "footprint", ["Idle, MB"], SIZES),
)


def rows():
    yield "On one machine", *SIZES
    for title, part, first_cells, columns in PICKS:
        for row in pages.read_table(pages.PERFORMANCE, part):
            if list(row.values())[: len(first_cells)] == first_cells:
                yield title, *(row[column] for column in columns)
