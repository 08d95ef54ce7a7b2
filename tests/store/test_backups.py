import hashlib
import lzma
import os
import stat
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner

from conformance.bulk import Amqp, declare, message, method
from conformance.process import BrokerProcess
from leveret import Broker, StartupError
from leveret.cli.api import Api as Control
from leveret.cli.group import leveret as command
from leveret.core.log.batch import Batch, Chunk
from leveret.store import backup
from leveret.store.errors import Unavailable
from leveret.store.sqlite import SqliteTables
from tests.helpers import Api, connect, drain_bodies, eventually, posix_only

SAMPLE = lzma.decompress((Path(__file__).with_name("samples") / "version-1.db.xz").read_bytes())


def run(*words, **env):
    return CliRunner().invoke(command, [*map(str, words)], env=env)


def refusal(*words, **env):
    done = run(*words, **env)
    assert (done.exit_code, type(done.exception)) == (1, SystemExit), done.output
    return done.output


def fill(broker, queue, bodies):
    with Amqp(broker.port) as client:
        client.do(declare(queue), method("tx.select"))
        sending = b"".join(message(queue, body, delivery_mode=2) for body in bodies)
        client.until(method("tx.commit-ok"), sending=sending + method("tx.commit"))


def large(letter, count):
    return [b"%c%07d" % (letter, number) * 12_500 for number in range(count)]


@pytest.fixture
def stopped(tmp_path):
    (folder := tmp_path / "stopped").mkdir()
    (folder / "leveret.db").write_bytes(SAMPLE)
    return folder


@pytest.fixture
def copy(stopped, tmp_path):
    assert run("backup", tmp_path / "copy", "--data-dir", stopped).exit_code == 0
    return tmp_path / "copy"


@posix_only
def test_backup_holds_the_moment_of_its_start_whatever_is_written_meanwhile(tmp_path):
    data, file, old = tmp_path / "data", tmp_path / "copy", large(ord("a"), 250)
    with BrokerProcess("--data-dir", data) as broker:
        fill(broker, "old", old)
        with Control([data]).stream("POST", "local", "backup") as answer:
            assert "another backup is being taken" in refusal("backup", file, "--data-dir", data)
            Api(broker).call("DELETE", "queues/%2F/old")
            for _ in range(5):  # Its pages are used again, through several checkpoints.
                fill(broker, "new", large(ord("b"), 100))
                Api(broker).call("DELETE", "queues/%2F/new")
            backup.write_backup(backup.Original(answer.length, [answer.read()]), file, max)
        with pytest.raises(StartupError, match="another broker"):
            Broker(data_dir=data).start()
    assert run("restore", file, "--data-dir", tmp_path / "restored").exit_code == 0
    with Broker(data_dir=tmp_path / "restored") as restored:
        assert [each["name"] for each in Api(restored).get("queues")] == ["old"]
        assert drain_bodies(connect(restored).channel(), "old") == old


@posix_only
def test_failed_backup_spares_the_broker_and_the_last_backup(tmp_path, monkeypatch):
    data, file, bodies = tmp_path / "data", tmp_path / "copy", large(ord("a"), 200)
    write = backup.Draft.write

    def fail_with(mishap):
        def failing(draft, part, at=None):
            write(draft, part, at)
            if len(part) > 1000:
                assert not draft.path.read_bytes().startswith(backup.MAGIC)
                mishap()

        monkeypatch.setattr(backup.Draft, "write", failing)
        return refusal("backup", file, "--data-dir", data)

    def fill_disk():
        raise OSError(28, "No space left on device")

    with BrokerProcess("--data-dir", data) as broker:
        assert run("backup", file, "--data-dir", data).exit_code == 0
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        before = file.read_bytes()
        fill(broker, "jobs", bodies)
        assert Api(broker).request("POST", "local/backup").status_code == 404
        assert "no backup was made: No space left" in fail_with(fill_disk)
        eventually(lambda: "a backup was given up" in broker.log)
        fill(broker, "jobs", [b"last"])
        assert "the broker broke off" in fail_with(broker.process.kill)
    assert (file.read_bytes(), sorted(os.listdir(tmp_path))) == (before, ["copy", "data"])
    monkeypatch.undo()
    assert run("backup", file, "--data-dir", data).exit_code == 0  # As the kill has left it.
    assert run("restore", file, "--data-dir", tmp_path / "restored").exit_code == 0
    with Broker(data_dir=tmp_path / "restored") as restored:
        assert drain_bodies(connect(restored).channel(), "jobs") == [*bodies, b"last"]


def test_backup_gives_way_when_the_brokers_disk_is_nearly_full(tmp_path):
    with closing(SqliteTables(tmp_path)) as tables:
        tables.open()
        still = tables.hold_still(keep_free=2**62)
        for number in range(3):
            tables.commit("/", Batch(chunks=[Chunk(1, number, number + 1, bytes(20_000_000))]))
        with pytest.raises(Unavailable, match="nearly full"):
            still.read()
        assert len(tables.read(1, 0, 2**30)) == 3


def test_stopped_brokers_folder_is_copied_without_an_upgrade(copy, stopped, tmp_path):
    assert run("restore", copy, "--data-dir", tmp_path / "new/folder").exit_code == 0
    assert os.listdir(tmp_path / "new/folder") == ["leveret.db"]
    restored = (tmp_path / "new/folder/leveret.db").read_bytes()
    assert restored == (stopped / "leveret.db").read_bytes() == SAMPLE


def test_backup_says_what_to_do_where_there_is_no_folder(tmp_path):
    file = tmp_path / "copy"
    assert "pg_dump" in refusal("backup", file, LEVERET_STORE="postgresql://")
    assert "definitions export" in refusal("backup", file, "--data-dir", tmp_path)
    assert not file.exists()


def test_backup_replaces_only_a_backup(copy, stopped):
    assert run("backup", copy, "--data-dir", stopped).exit_code == 0
    assert "is not a backup" in refusal("backup", stopped / "leveret.db", "--data-dir", stopped)
    assert (stopped / "leveret.db").read_bytes() == SAMPLE


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 2]) + data[at + 1 :]


def resealed(data):
    return data[:-32] + hashlib.sha256(data[:-32]).digest()


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda data: data[:-1], "is cut off"),
        (lambda data: data[:20], "is cut off"),
        (lambda data: data + b"\n", "fails its checksum"),
        (lambda data: flipped(data, len(data) // 2), "fails its checksum"),
        (lambda data: flipped(data, 22), "fails its checksum"),
        (lambda data: b"", "not a finished backup"),
        (lambda data: SAMPLE, "not a finished backup"),
        (lambda data: flipped(data, 19), "a newer Leveret"),
        (lambda data: resealed(flipped(data, 32 + 63)), "has format version 3"),
        (lambda data: resealed(flipped(data, 32 + 2 * 16384)), "a copy of damaged data"),
    ],
)
def test_restore_refuses_a_bad_copy(copy, tmp_path, spoil, words):
    copy.write_bytes(spoil(copy.read_bytes()))
    assert words in refusal("restore", copy, "--data-dir", tmp_path / "new")
    assert list(tmp_path.glob("new/*")) == []


@pytest.mark.parametrize("name", ["leveret.db", "leveret.db-wal"])
def test_restore_overwrites_nothing(copy, tmp_path, name):
    (tmp_path / name).write_bytes(b"precious")
    assert f"already holds {name}" in refusal("restore", copy, "--data-dir", tmp_path)
    assert (tmp_path / name).read_bytes() == b"precious"


def test_restore_yields_to_a_broker_that_starts_meanwhile(copy, tmp_path):
    with pytest.raises(FileExistsError):
        backup.restore_backup(copy, tmp_path, lambda *_: (tmp_path / "leveret.db").touch())
    assert (tmp_path / "leveret.db").read_bytes() == b""


def test_restore_clears_away_what_a_killed_one_has_left(copy, tmp_path):
    (tmp_path / "leveret.db.partial").write_bytes(SAMPLE[:5000])
    assert run("restore", copy, "--data-dir", tmp_path).exit_code == 0
    assert [each.name for each in tmp_path.glob("leveret*")] == ["leveret.db"]
