"""How nodes reach each other."""

import asyncio
import contextlib
import os
import shutil
import socket
import ssl
import subprocess

import pytest
import trustme

from conformance.process import free_port
from leveret.cluster.dialling import Dialler
from leveret.cluster.directory import Peer
from leveret.cluster.hop import Hop
from leveret.config.tls import Tls
from tests.helpers import Api, connect, connect_redis, connect_rediss, eventually, need


def issue(folder):
    """A new authority, and a node's certificate from it."""
    folder.mkdir(exist_ok=True)
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("node").private_key_and_cert_chain_pem.write_to_path(folder / "node.pem")
    return folder


def tls_flags(folder):
    conf = folder / "rabbitmq.conf"
    conf.write_text(f"""
        cluster.tls = true
        ssl_options.certfile = {folder}/node.pem
        ssl_options.cacertfile = {folder}/ca.pem
    """)
    return "--config", conf


def test_hop_uses_tls_and_refuses_a_stranger(start, tmp_path):
    flags = tls_flags(issue(tmp_path))
    owner, relay = start("a", *flags), start("b", *flags)
    assert connect(relay).channel().queue_declare("q")
    context = ssl.create_default_context(cafile=tmp_path / "ca.pem")
    with context.wrap_socket(
        socket.create_connection(("127.0.0.1", owner.ports["clustering"]), 30),
        server_hostname="node",
    ) as stranger:
        stranger.sendall(bytes(16 + 32))
        assert len(stranger.makefile("rb").read()) <= 16 + 32  # Its greeting, and then it hangs up.


def test_redis_client_with_tls_is_relayed(start, tmp_path):
    flags = tls_flags(issue(tmp_path))
    with flags[1].open("a") as conf:
        conf.write("redis.ssl.port = 0")
    owner, relay = start("a", *flags), start("b", *flags)
    secure = connect_rediss(relay, tmp_path / "ca.pem", ssl_check_hostname=False, client_name="tls")
    plain = connect_redis(relay, client_name="plain")
    secure.set("large", bytes(1_000_000))
    assert plain.get("large") == secure.get("large") == bytes(1_000_000)
    listed = {each["user_provided_name"]: each["ssl"] for each in Api(owner).get("connections")}
    assert listed == {"tls": True, "plain": False}


def test_authority_from_a_plain_openssl_command_is_accepted(start, tmp_path):
    need(shutil.which("openssl"), "OpenSSL")
    for command in (
        "req -x509 -newkey rsa:2048 -nodes -subj /CN=authority -keyout ca.key -out ca.pem",
        "req -newkey rsa:2048 -nodes -subj /CN=node -keyout node.key -out node.csr",
        "x509 -req -in node.csr -CA ca.pem -CAkey ca.key -set_serial 1 -out node.crt",
    ):
        subprocess.run(["openssl", *command.split()], cwd=tmp_path, check=True)
    parts = [(tmp_path / name).read_text() for name in ("node.key", "node.crt")]
    (tmp_path / "node.pem").write_text("".join(parts))
    _, relay = start("a", *tls_flags(tmp_path)), start("b", *tls_flags(tmp_path))
    assert connect(relay).channel().queue_declare("q")


def test_refused_certificate_is_logged_once(start, tmp_path):
    start("a", *tls_flags(issue(tmp_path / "a")))
    other = start("b", *tls_flags(issue(tmp_path / "b")))
    for _ in range(3):
        assert Api(other).request("GET", "queues/%2F").status_code == 503
    eventually(lambda: "certificate verify failed" in other.log, 10)
    assert other.log.count("cannot reach the node n@a") == 1


async def test_dialling_follows_a_renewal_and_outlives_a_broken_one(tmp_path, caplog):
    async def greet(link):
        await link.greet()
        link.transport.close()

    async def dial():
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=new / "ca.pem")
        context.load_cert_chain(new / "node.pem")
        context.verify_mode = ssl.CERT_REQUIRED
        listener = await asyncio.get_running_loop().create_server(
            lambda: Hop("secret", greet), "127.0.0.1", 0, ssl=context
        )
        with contextlib.closing(listener):
            peer = Peer("id", "n@a", *listener.sockets[0].getsockname())
            (await dialler.dial(peer, "secret")).transport.abort()

    ours, new = issue(tmp_path / "ours"), issue(tmp_path / "new")
    dialler = Dialler(Tls(certfile=f"{ours}/node.pem", cacertfile=f"{ours}/ca.pem"))
    with pytest.raises(ssl.SSLCertVerificationError):
        await dial()
    shutil.copytree(new, ours, dirs_exist_ok=True)
    await dial()
    (ours / "node.pem").write_text("half written")
    await dial()
    assert "keeps its old certificate" in caplog.text


@pytest.fixture
def pooled_url(postgres, database, tmp_path):
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    need(program, "PgBouncer")
    port, settings = free_port(), tmp_path / "pgbouncer.ini"
    settings.write_text(
        f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=postgres\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n"
        "unix_socket_dir =\nauth_type = any\n"
    )
    as_user = ["--user=postgres"] * (os.getuid() == 0)
    with subprocess.Popen([program, *as_user, settings], stderr=subprocess.PIPE) as pooler:
        try:
            assert any(b"process up" in line for line in pooler.stderr)
            yield postgres.url(database, port)
        finally:
            pooler.kill()


def test_node_behind_a_local_pooler_works_and_warns_of_its_address(start, pooled_url):
    guessing = start("a", url=pooled_url)
    told = start("b", "--peer-address", "127.0.0.1", url=pooled_url)
    assert connect(told).channel().queue_declare("q", durable=True)
    assert "--peer-address" in guessing.log
    assert "--peer-address" not in told.log
