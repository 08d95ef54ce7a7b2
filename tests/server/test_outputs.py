import json

from tests.helpers import Api, connect, posix_only, refused

pytestmark = posix_only


def cause_lines(broker):
    with refused(404):
        connect(broker).channel().basic_get("missing")
    Api(broker, "stranger").request("GET", "overview")
    Api(broker).put("vhosts/v")
    broker.stop()


def test_json_has_rabbitmqs_fields_on_every_line(configured):
    broker = configured("log.console.formatter = json")
    cause_lines(broker)
    records = [json.loads(line) for line in broker.lines]
    assert {tuple(each) for each in records} == {("time", "level", "msg", "pid", "domain")}
    assert [each["domain"] for each in records if "missing" in each["msg"]] == ["rabbitmq.channel"]


def test_json_fields_can_be_chosen_and_renamed(configured):
    broker = configured("""
        log.console.formatter = json
        log.console.formatter.json.field_map = verbosity:v msg:text *:-
        log.console.formatter.json.verbosity_map = info:1 *:0
    """)
    broker.stop()
    assert broker.lines[-1] == '{"v":1,"text":"stopped"}\n'
    assert '{"v":0,"text":"everything is kept in memory' in broker.log


def test_category_has_a_level_of_its_own(configured):
    broker = configured("log.channel.level = none\nlog.connection.level = debug")
    cause_lines(broker)
    wanted = ("missing", "opened vhost", "stranger", "created vhost")
    assert [words in broker.log for words in wanted] == [False, True, True, True]


def test_level_for_the_file_turns_it_on_and_the_variable_does_not(configured, tmp_path):
    variables = {"RABBITMQ_LOG_BASE": str(tmp_path), "RABBITMQ_NODENAME": "a@b"}
    configured("", RABBITMQ_LOG="info", **variables).stop()
    assert not (tmp_path / "a@b.log").exists()
    cause_lines(configured("log.file.level = warning", **variables))
    text = (tmp_path / "a@b.log").read_text()
    assert ("missing" in text, "created vhost" in text) == (True, False)
