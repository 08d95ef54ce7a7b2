import itertools

import pytest
import redis
from hypothesis import given, settings
from hypothesis import strategies as st
from lupa.lua51 import LuaRuntime

from leveret import Broker
from leveret.core.base.tuning import Tuning
from tests.helpers import Gate, connect_redis, send_to_redis

COUNT_FOR_A_WHILE = "local start = os.clock() while os.clock() - start < 0.4 do end"


@pytest.fixture
def client(leveret):
    return connect_redis(leveret, socket_timeout=100)


def failure(client, script, *arguments):
    with pytest.raises(redis.ResponseError) as caught:
        client.eval(script, 0, *arguments)
    return str(caught.value)


def test_lock_is_released_only_by_its_owner_and_expires(leveret, client):
    first, second = client.lock("job", timeout=10), client.lock("job", timeout=10)
    assert first.acquire(blocking=False)
    assert first.extend(10)
    leveret.advance(15)
    assert not second.acquire(blocking=False)
    leveret.advance(6)
    assert second.acquire(blocking=False)
    with pytest.raises(redis.exceptions.LockNotOwnedError):
        first.release()
    second.release()


def test_each_call_is_checked_against_the_users_permissions(leveret, api, client):
    api.add_user("ann", patterns=("^ann:", "^ann:", "^ann:"))
    ann = connect_redis(leveret, username="ann", password="ann")
    client.set("secret", "x")
    sha = client.script_load("return redis.call(unpack(ARGV))")
    assert ann.evalsha(sha, 0, "SET", "ann:a", 1) == b"OK"
    for command in ("GET secret", "DEL secret", "FLUSHALL", "PUBLISH news x", "COPY secret ann:b"):
        with pytest.raises(redis.exceptions.NoPermissionError):
            ann.evalsha(sha, 0, *command.split())
    with pytest.raises(redis.exceptions.NoPermissionError):
        ann.script_flush()
    check = "return redis.acl_check_cmd('GET', ARGV[1])"
    assert [ann.eval(check, 0, name) for name in ("ann:a", "secret")] == [1, None]


def test_script_can_reach_nothing_but_lua_values(client):
    walk = """
    local seen, kinds = {}, {}
    local function visit(value)
      if value == nil or seen[value] or value == cjson.null then return end
      seen[value], kinds[type(value)] = true, true
      if type(value) == 'table' then for _, each in pairs(value) do visit(each) end end
      visit(getmetatable(value))
    end
    visit(_G)
    for _, each in ipairs({redis.call, cjson.decode, cmsgpack.unpack, struct.unpack, bit.band}) do
      visit(select(2, pcall(each, {})))
      local timestamp = '\\214\\255\\0\\0\\0\\1'
      visit(select(2, xpcall(function() return each(timestamp) end, function(e) return e end)))
    end
    return kinds.userdata == nil and kinds['function']
    """
    assert client.eval(walk, 0) == 1
    for name in "python io debug package require load loadfile dofile getfenv newproxy".split():  # noqa: SIM905
        assert "nonexistent global variable" in failure(client, f"return {name}")
    bytecode = client.eval("return string.dump(function() return 1 end)", 0)
    assert "bytecode is not accepted" in failure(client, bytecode)
    assert client.eval("return {type(loadstring(ARGV[1]))}", 0, bytecode) == [b"nil"]
    assert "nonexistent global" in failure(client, "return loadstring('return python')()")


@pytest.mark.parametrize(
    "script",
    [
        "leak = 1", "string.leak = 1", "rawset(math, 'leak', 1)", "table.insert(redis, 1)",
        "setmetatable(cjson, {})", "getmetatable('').__index.leak = 1",
        "getmetatable(os).leak = 1", "rawget(_G, 'bit').leak = 1",
    ],
)  # fmt: skip
def test_script_can_leave_nothing_for_the_next(client, script):
    assert "Attempt to modify a readonly table" in failure(client, script)


@pytest.fixture
def impatient(client, monkeypatch):
    monkeypatch.setattr("leveret.protocols.resp.scripts.engine.MAX_SECONDS", 0.1)
    monkeypatch.setattr("leveret.protocols.resp.scripts.libraries.patterns.SEARCH_SECONDS", 0.1)
    return client


@pytest.mark.parametrize(
    "script",
    [
        "while true do end",
        "while true do pcall(function() while true do end end) end",
        "xpcall(function() while true do end end, function() while true do end end)",
        "while true do coroutine.resume(coroutine.create(function() while true do end end)) end",
        "local function f() while true do pcall(f) end end f()",
        "while true do redis.pcall('PING') end",
        "local text = ('x'):rep(1e3):rep(3e4) for turn = 1, 100 do text:upper() end",
        "table.sort({1, 2}, function() while true do end end)",
        "return string.find(string.rep('a', 1e4), '(.-)(.-)(.-)(.-)%1%2%d')",
        "return ('a'):rep(60):match(('(a?)'):rep(30) .. '%1%9' .. ('a'):rep(59) .. '%d')",
        "local t = {} for i = 1, 60 do t = {t, t} end return t",
        "local t = {} for i = 1, 60 do t = {t, t} end return cjson.encode(t)",
    ],
)
def test_script_that_does_not_end_is_stopped(impatient, script):
    assert "longer than" in failure(impatient, script)
    assert impatient.eval("return 1", 0) == 1


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        ("local s = 'x' while true do s = s .. s end", "of memory"),
        ("return string.rep('x', 2^30)", "of memory"),
        ("local t = {} for i = 1, 999 do t[i] = redis.call('ECHO', i .. ARGV[1]) end", "of memory"),
        ("local t = {} for i = 1, 1000 do t[i] = ARGV[1] end return t", "of memory"),
        ("local function f() return 1 + f() end return f()", "stack overflow"),
        ("return unpack({}, -2^31, 2^31 - 1)", "too many results"),
        ("table.insert({}, -2^31 + 1, 1)", "out of bounds"),
        ("return ARGV[1]:find(string.rep('x?', 3e5))", "a pattern may have at most"),
        ("return cjson.decode(string.rep('[', 1e6))", "too many nested"),
        ("return cmsgpack.unpack(string.rep('\\145', 1e6))", "Bad data format"),
        ("return cmsgpack.unpack('\\129\\192\\1')", "table index is nil"),
        ("return cmsgpack.unpack(string.rep('\\1', 1e6))", "too many results"),
    ],
)  # fmt: skip
def test_excess_costs_only_that_script(client, script, complaint):
    assert complaint in failure(client, script, "x" * 2_000_000)
    assert client.eval("return redis.call('PING')", 0) == b"PONG"


def test_long_script_is_never_seen_half_done(leveret, client):
    script = "redis.call('PUBLISH', 'go', 1) redis.call('SET', 'a', 1) "
    script += f"{COUNT_FOR_A_WHILE} redis.call('SET', 'a', 2)"
    with client.pubsub() as listener:
        listener.subscribe("go")
        assert listener.get_message(timeout=30)
        runner = send_to_redis(leveret, ["EVAL", script, 0])
        assert listener.get_message(timeout=30)
    assert client.get("a") == b"2"
    assert runner.read_response() is None


def test_others_hear_that_it_is_busy_once_a_script_is_overdue(leveret, client, monkeypatch):
    monkeypatch.setattr("leveret.protocols.resp.scripts.engine.BUSY_SECONDS", 0)
    client.ping()
    queued = send_to_redis(leveret, ["MULTI"], ["SET", "a", 1])
    assert [queued.read_response(), queued.read_response()] == [b"OK", b"QUEUED"]
    runner = send_to_redis(leveret, ["EVAL", "redis.call('GET', 'a') while true do end", 0])
    with pytest.raises(redis.ResponseError, match="BUSY"):
        any(client.get("a") for _ in itertools.count())
    queued.send_command("EXEC")
    with pytest.raises(redis.exceptions.ExecAbortError, match="BUSY"):
        queued.read_response()
    client.script_kill()
    with pytest.raises(redis.ResponseError, match="killed by user"):
        runner.read_response()
    assert client.get("a") is None


def test_scripts_of_one_transaction_share_the_limit(impatient):
    transaction = impatient.pipeline()
    for _ in range(500):
        transaction.eval("local start = os.clock() while os.clock() - start < 0.01 do end", 0)
    assert "longer than" in str(transaction.execute(raise_on_error=False)[-1])


def test_call_takes_as_many_arguments_as_lua_can_unpack(client):
    assert client.eval("return redis.call('RPUSH', 'q', unpack(ARGV))", 0, *range(7999)) == 7999


def test_no_key_expires_during_a_script(client):
    script = f"redis.call('SET', 'a', 1, 'PX', 1) {COUNT_FOR_A_WHILE} return redis.call('GET', 'a')"
    assert client.eval(script, 0) == b"1"
    assert client.get("a") is None


def test_alarm_refuses_only_a_scripts_first_write(leveret, client):
    client.rpush("q", "job")
    leveret.block()
    assert "blocked by a test" in failure(client, "redis.call('SET', 'a', 1)")
    client.eval("redis.call('SET', 'a', redis.call('LPOP', 'q'))", 0)
    assert client.get("a") == b"job"


@pytest.mark.parametrize("in_transaction", [False, True])
@pytest.mark.parametrize("hangs_up", [False, True])
def test_script_that_meets_a_cold_list_stays_atomic(paging, monkeypatch, in_transaction, hangs_up):
    script = """
    redis.call('SELECT', 1) redis.call('RPUSH', 'log', 'first')
    local function pop() return select(2, pcall(redis.call, 'LPOP', 'cold')) end
    local popped = string.gsub('x', '.', pop)
    return redis.call('RPUSH', 'log', popped:sub(1, 4))
    """
    connect_redis(paging, db=1).rpush("cold", *[b"%04d" % number * 100 for number in range(500)])
    paging.restart()
    reads, commits = Gate(monkeypatch, "read"), Gate(monkeypatch)
    reads.open.clear()
    commands = (
        [["MULTI"], ["EVAL", script, 0], ["EXEC"]] if in_transaction else [["EVAL", script, 0]]
    )
    writer = send_to_redis(paging, *commands, ["EXISTS", "log"])
    assert reads.reached.wait(30)
    reader = send_to_redis(paging, ["SELECT", 1], ["LRANGE", "log", 0, -1])
    if hangs_up:
        writer.disconnect()
    assert reader.read_response() == b"OK"
    assert connect_redis(paging).ping()
    assert not reader.can_read()
    assert not commits.reached.is_set()
    reads.open.set()
    assert reader.read_response() == [b"first", b"0000"]
    if not hangs_up:
        *_, length, exists = [writer.read_response() for _ in range(len(commands) + 1)]
        assert (length, exists) == ([2] if in_transaction else 2, 0)
    paging.restart()
    assert connect_redis(paging, db=1).llen("cold") == 499


@pytest.fixture(scope="module")
def shared_client():
    with Broker() as broker:
        yield connect_redis(broker)


ITEMS = ["a", "b", ".", "%a", "%S", "[ab]", "[^a]", "[%d(]", "[a-c]", "[]a]", "%(", "%z"]
PIECES = [item + repeat for item in ITEMS for repeat in ("", "*", "+", "-", "?")]
PIECES += ["()", "(a)", "(.-)", "(%w*)", "%1", "%b()", "%baa", "%f[%w]", "%f[%W]", "$", "^"]
SEARCHES = """
local text, pattern, found = ARGV[1]:rep(ARGV[3]), ARGV[2], {}
local function note(...) found[#found + 1] = table.concat({...}, ',') end
local succeeded = pcall(function()
  note(text:find(pattern, -20)) note(text:match(pattern, -20))
  note(text:gsub(pattern, '<%0%1%%>', 30)) note(text:gsub(pattern, {a = 'A'}, 30))
  for first, second in text:gmatch(pattern) do note(first, second) end
end)
return succeeded and table.concat(found, '|')
"""


@settings(max_examples=300)
@given(st.text("ab(1) \0", max_size=8), st.lists(st.sampled_from(PIECES), max_size=4))
def test_limited_matcher_agrees_with_luas_own(shared_client, text, pieces):
    # So many optional items that it is never thought safe, and none that ever matches.
    pattern = "".join(pieces).removesuffix("$") + "X?" * 30 + "$" * (pieces[-1:] == ["$"])
    pattern = pattern.replace("%1", "(.?)%1")
    lua = LuaRuntime(encoding=None)
    lua.globals()[b"ARGV"] = lua.table(text.encode(), pattern.encode(), 2)
    assert shared_client.eval(SEARCHES, 0, text, pattern, 2) == (lua.execute(SEARCHES) or None)


def test_stop_lets_a_script_end_and_stores_it(tmp_path):
    script = "redis.call('PUBLISH', 'go', 1) redis.call('SET', 'a', 1) "
    script += f"{COUNT_FOR_A_WHILE} redis.call('SET', 'a', 2)"
    with Broker(data_dir=tmp_path) as broker:
        listener = send_to_redis(broker, ["SUBSCRIBE", "go"])
        listener.read_response(push_request=True)
        runner = send_to_redis(broker, ["EVAL", script, 0])
        listener.read_response(push_request=True)
        runner.disconnect()
    with Broker(data_dir=tmp_path) as broker:
        assert connect_redis(broker).get("a") == b"2"


@pytest.fixture
def bound(api):
    api.put("queues/%2F/q", durable=True)
    api.post("bindings/%2F/e/amq.redis/q/q", routing_key="news")


@pytest.mark.parametrize("send", [("RPUSH", "amqp:q"), ("PUBLISH", "news")])
def test_alarm_never_loses_a_job_on_its_way_to_a_queue(leveret, client, bound, send):
    client.rpush("jobs", "first", "second")
    leveret.block()
    assert "blocked by a test" in failure(client, "redis.call(ARGV[1], ARGV[2], 'x')", *send)
    with pytest.raises(redis.ResponseError, match="blocked by a test"):
        client.pipeline().lpop("jobs").execute_command(*send, "x").execute()
    client.eval("redis.call(ARGV[1], ARGV[2], redis.call('LPOP', 'jobs'))", 0, *send)
    assert (client.lrange("jobs", 0, -1), client.llen("amqp:q")) == ([b"second"], 1)


def test_what_a_script_publishes_to_a_queue_counts_towards_its_limit(client, bound, monkeypatch):
    monkeypatch.setattr(Tuning, "max_uncommitted", lambda _: 100_000)
    client.connection_pool.disconnect()
    script = "for _ = 1, 100 do redis.call('PUBLISH', 'news', ARGV[1]) end"
    assert "may add at most 200000 bytes" in failure(client, script, "x" * 10_000)
