"""A few seconds of the simulator, and proof that it notices a broker that is wrong."""

import re
import shutil

import pytest

from tests.helpers import ROOT, run_python

# Each fault: the file, its right text, the wrong one, and what the simulator must then say.
FAULTS = {
    "a move ignores a refusal": (
        "operations/vacancies.py",
        "queue.has_room_for(size, *self._promised.get(queue, (0, 0)))",
        "queue.has_room_for(size, 0, 0)",
        "which is full",
    ),
    "the history misses a purge": (
        "core/vhost.py",
        "self.history.sweep(PURGED, queue.place, actor)",
        "pass",
        "the history has message",
    ),
    "a move does not break a cycle": (
        "operations/removals.py",
        "revived(message)",
        "message",
        "dropped as cycle|could go to",
    ),
    "at-least-once is ignored": (
        "core/queues/quorum.py",
        "if not self.settings.at_least_once:",
        "if True:",
        "waiting in .* was dropped as|is also still in",
    ),
    "a pop that fails has removed items": (
        "protocols/resp/commands/pops.py",
        "[source.pop(left)] if count == 1 else _pop_from(client, source, left, count)",
        "[source.pop(left) for _ in range(min(count, source.length))]",
        "Redis",
    ),
    "acks queue behind a batch that does not fit": (
        "store/committer.py",
        "if isinstance(error, Full) and not is_in_doubt:",
        "if False:",
        "on a full disk",
    ),
    "a successor is chosen before messages return": (
        "core/queues/unacked.py",
        "        holder.roll_back()\n",
        "        holder.roll_back()\n        list(map(holder.cancel, list(holder.consumers)))\n",
        "before what a closing channel holds came back",
    ),
    "a confirm does not wait": (
        "protocols/amqp/channel.py",
        "confirms.accept(ticket,",
        "confirms.accept(None,",
        "confirmed before it was stored",
    ),
    "a link acks what is not stored": (
        "links/local/line.py",
        "while tickets and tickets[0][0].stored:",
        "while tickets:",
        "confirmed before it was stored",
    ),
    "half of a move is stored alone": (
        "core/log/log.py",
        "if entry.durable and not entry.logged:",
        "if False:",
        "lost in a restart",
    ),
}
# Where the search begins for those that few seeds find. A stale one only makes it longer.
FIRST_SEEDS = {
    "a move ignores a refusal": 6,
    "a move does not break a cycle": 135,
    "acks queue behind a batch that does not fit": 7,
    "a pop that fails has removed items": 25,
    "a successor is chosen before messages return": 118,
    "a link acks what is not stored": 1,
    "half of a move is stored alone": 29,
}
NOT_SIMULATED = shutil.ignore_patterns("cli", "page")
REPLAYED = "a confirm does not wait"


def simulate(*flags, **env):
    return run_python("-m", "conformance.simulator", *flags, env=env, cwd=ROOT)


@pytest.mark.parametrize("flags", [(10,), (8, "--mqtt")])
def test_no_rule_is_broken(flags):
    done = simulate("--first", 0, "--seeds", *flags)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_seed_replays_exactly():
    first, second = (simulate("--seed", 3, PYTHONHASHSEED=salt).stdout for salt in "12")
    assert "the broker crashes" in first
    assert first == second


@pytest.mark.parametrize("fault", FAULTS)
def test_fault_that_is_put_in_is_found(fault, tmp_path):
    name, right, wrong, complaint = FAULTS[fault]
    shutil.copytree(ROOT / "broker/leveret", tmp_path / "leveret", ignore=NOT_SIMULATED)
    file = tmp_path / "leveret" / name
    assert file.read_text().count(right) == 1
    file.write_text(file.read_text().replace(right, wrong))

    first = FIRST_SEEDS.get(fault, 0)
    done = simulate("--first", first, "--seeds", 300, PYTHONPATH=str(tmp_path))
    *_, verdict, advice = done.stdout.splitlines()
    assert done.returncode == 1
    assert re.search(complaint, verdict)
    if fault == REPLAYED:
        again = simulate("--seed", advice.split()[1], PYTHONPATH=str(tmp_path))
        assert again.stdout.endswith(f"{verdict}\n{advice}\n")
