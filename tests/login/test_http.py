"""The HTTP back end, chains and the cache."""

import ssl
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import trustme

from conformance.logins import chains, http, probes
from conformance.logins.brokers import on_leveret
from conformance.logins.judge import Judge, usual_rule
from conformance.logins.recordings import differences_from_recording
from tests.helpers import Api, eventually, posix_only, run_python, run_tool

ADMIN = ("ann+administrator", "right")
ONLY_HTTP = "auth_backends.1 = http\n"


@pytest.mark.parametrize("scenario", http.SCENARIOS + chains.SCENARIOS, ids=lambda s: s.__name__)
def test_outcomes_are_rabbitmqs(scenario):
    assert differences_from_recording(scenario) == {}


def test_log_says_why_there_was_no_answer_and_holds_no_secret():
    answers = {"a": (503, "hunter2"), "b": "you said hunter2", "c": "allow" + " " * 70_000}
    judge = Judge(lambda subject, asked: answers.get(asked["username"], "deny"))
    with on_leveret(ONLY_HTTP + judge.settings) as broker:
        with judge:
            outcomes = {probes.log_in(broker, name, "hunter2") for name in answers}
        outcomes.add(probes.log_in(broker, "eyJhbGciOiJIUzI1NiJ9.hunter2", "hunter2"))
    assert outcomes == {probes.LOGIN_REFUSED}
    for cause in ("status 503", "neither allow nor deny", "more than 65536 bytes", "'(a token)'"):
        assert cause in broker.leveret.log
    assert "hunter2" not in broker.leveret.log


def test_certificate_of_the_service_is_verified(tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("localhost").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    trust = f"auth_http.ssl_options.cacertfile = {tmp_path / 'authority.pem'}\n"
    with Judge(tls=context) as judge:
        with on_leveret(ONLY_HTTP + judge.settings) as broker:
            assert probes.log_in(broker, "bob", "right") == probes.LOGIN_REFUSED
        assert (judge.asked, "certificate verify failed" in broker.leveret.log) == ([], True)
        with on_leveret(ONLY_HTTP + trust + judge.settings) as broker:
            assert probes.log_in(broker, "bob", "right") == probes.OK


@posix_only
def test_cache_shares_a_question_and_forgets_in_time_or_when_told(configured, tmp_path):
    def rule(subject, asked):
        answering.wait(30)
        return usual_rule(subject, asked)

    def questions():
        assert Api(broker, "bob+management", "right").get("whoami")["name"] == "bob+management"
        return len(judge.take_asked())

    answering = threading.Event()
    settings = "auth_backends.1 = internal\nauth_backends.2 = cache\n"
    settings += "auth_cache.cached_backend = http\nauth_cache.cache_ttl = 100000\n"
    with Judge(rule) as judge, ThreadPoolExecutor(5) as threads:
        env = {"RABBITMQ_MNESIA_BASE": str(tmp_path)}
        broker = configured(settings + judge.settings, "--test-controls", **env)
        crowd = [threads.submit(probes.log_in, broker, "bob+management", "right") for _ in range(5)]
        eventually(lambda: judge.asked)
        assert probes.log_in(broker, "guest", "guest") == probes.OK
        answering.set()
        assert {each.result() for each in crowd} == {probes.OK}
        assert [subject for _, subject, _ in judge.take_asked()] == ["user", "vhost"]
        assert questions() == 0
        Api(broker).post("test/advance", seconds=101)
        assert (questions(), questions()) == (1, 0)
        done = run_tool(env, "rabbitmqctl", "clear_auth_backend_cache")
        assert (done.returncode, done.stderr, questions()) == (0, "", 1)


@pytest.mark.parametrize(("backend", "package"), [("ldap", "sansldap"), ("oauth2", "jwt")])
def test_missing_extra_is_named_at_the_start(tmp_path, backend, package):
    (tmp_path / "rabbitmq.conf").write_text(
        f"auth_backends.1 = {backend}\n"
        "auth_ldap.servers.1 = localhost\nauth_oauth2.resource_server_id = rabbitmq\n"
    )
    hide = f"import sys; sys.modules[{package!r}] = None; from leveret.cli.main import main; main()"
    flags = ["--in-memory", "--port=0", "--http-port=0", "--config", tmp_path / "rabbitmq.conf"]
    done = run_python("-c", hide, "serve", *flags)
    assert done.returncode == 1
    assert f"install Leveret with the extra [{backend}]" in done.stdout + done.stderr
