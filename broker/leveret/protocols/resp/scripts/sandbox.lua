-- Builds the only globals that a script sees. Python's functions stay in upvalues, out of its reach.
local host, limits, guard_patterns = ...

local SCRIPT = "@user_script"
local READ_ONLY = "Attempt to modify a readonly table"
local INSTRUCTIONS_PER_HOOK, KIB_PER_HOOK, KIB_PER_TICK = 50, 1024, 24 * 1024
local error, gcinfo, next, pcall, select, type = error, gcinfo, next, pcall, select, type

local globals = {}
local last_return -- The line to blame when a tail call has taken the script's frame away.
local is_stopped = false

-- Errors.

local function current_line()
  for level = 2, 20 do
    local frame = debug.getinfo(level, "Sl")
    if frame and frame.source == SCRIPT then return frame.currentline end
  end
  return last_return
end

local function fail(message) error("user_script:" .. current_line() .. ": " .. message, 0) end

local function stop()
  is_stopped = true
  error("stopped", 0)
end

-- Time and memory.

local host_tick, crowded, most_values = host.tick, limits.crowded_kib, limits.values

local function tick()
  if is_stopped or host_tick() then stop() end
end

-- One instruction may copy or compare all that the state holds, so a large state ticks sooner.
local kib_at_stake = 0
local function hook()
  kib_at_stake = kib_at_stake + KIB_PER_HOOK + gcinfo()
  if kib_at_stake > KIB_PER_TICK then
    kib_at_stake = 0
    tick()
  end
end

-- Running out of memory in the middle of a call to Python would jump over Python's frames.
local function make_room()
  collectgarbage()
  if gcinfo() > crowded then error("not enough memory", 0) end
end

-- A function of Python's returns a failure first: nil, a text, or true if the script must stop.
-- For speed, a command gives false before the items of an array, and 0 for OK.
local function expose(python_function, on_failure)
  local function finish(failure, ...)
    if failure == nil then return ... end
    if failure == false then return { ... } end
    if failure == 0 then return { ok = "OK" } end
    if failure == true then stop() end
    return on_failure(failure)
  end
  return function(...)
    if gcinfo() > crowded then make_room() end
    local count = select("#", ...)
    if count > most_values then return finish(host.spread(python_function, { ... }, count)) end
    return finish(python_function(...))
  end
end

local function library(name, on_failure)
  local functions = {}
  for key, each in pairs(host[name]) do functions[key] = expose(each, on_failure or fail) end
  return functions
end

-- Whatever catches errors. None of it can catch the order to stop.

local function caught(succeeded, ...)
  if not succeeded then tick() end
  return succeeded, ...
end

local function with_plain_error(succeeded, ...)
  local failure = ...
  if succeeded or type(failure) ~= "table" or type(rawget(failure, "err")) ~= "string" then
    return succeeded, ...
  end
  return false, failure.err
end

function globals.pcall(...) return with_plain_error(caught(pcall(...))) end

-- The handler runs afterwards: inside the hook, nothing could interrupt it.
function globals.xpcall(body, handler)
  local function handled(succeeded, ...)
    if succeeded then return true, ... end
    return false, (select(2, caught(pcall(handler, (...)))))
  end
  return handled(caught(pcall(body)))
end

local function create(body)
  local thread = coroutine.create(body)
  debug.sethook(thread, hook, "", INSTRUCTIONS_PER_HOOK)
  return thread
end

local function resume(...) return caught(coroutine.resume(...)) end

local function or_raise(succeeded, ...)
  if not succeeded then error((...), 0) end
  return ...
end

globals.coroutine = {
  create = create,
  resume = resume,
  running = coroutine.running,
  status = coroutine.status,
  wrap = function(body)
    local thread = create(body)
    return function(...) return or_raise(resume(thread, ...)) end
  end,
  yield = coroutine.yield,
}

-- Tables that no script can change, so that none leaves anything for the next.

local hidden = {}
local function refuse_change() fail(READ_ONLY) end
local no_metatable = setmetatable({}, { __newindex = refuse_change, __metatable = false })
hidden[no_metatable] = {}

local function read_only(contents)
  local facade = {}
  hidden[facade] = contents
  return setmetatable(facade, {
    __index = contents,
    __newindex = refuse_change,
    __metatable = no_metatable,
  })
end

local function changeable(value)
  if hidden[value] then error(READ_ONLY, 0) end
  return value
end

function globals.next(value, key) return next(hidden[value] or value, key) end
function globals.pairs(value) return pairs(hidden[value] or value) end
function globals.rawget(value, key) return rawget(hidden[value] or value, key) end
function globals.rawset(value, key, item) return rawset(changeable(value), key, item) end
function globals.setmetatable(value, meta) return setmetatable(changeable(value), meta) end

local environment = read_only(globals)

local function compile(source, name)
  if #source > limits.source_bytes then
    return nil, "a script may have at most " .. limits.source_bytes .. " bytes"
  elseif source:byte() == 27 then
    return nil, "bytecode is not accepted"
  end
  local body, failure = loadstring(source, name)
  return body and setfenv(body, environment), failure
end

function globals.loadstring(source) return compile(source .. "", "=loadstring") end

-- Lua's own functions. The hook cannot interrupt them, so those that could take long are guarded.

local function some(source, names, into)
  for name in names:gmatch("%S+") do into[name] = source[name] end
  return into
end

some(_G, [[_VERSION assert error gcinfo getmetatable ipairs rawequal select tonumber tostring
  type]], globals)
globals.os = { clock = os.clock }
globals.math = some(math, [[abs acos asin atan atan2 ceil cos cosh deg exp floor fmod frexp huge
  ldexp log log10 max min mod modf pi pow rad sin sinh sqrt tan tanh]], library("math"))
globals.table = some(table, "concat foreach foreachi getn maxn remove", {})
globals.string = some(string, "byte char dump format len lower reverse sub upper", {})
guard_patterns(globals.string, library("patterns"), fail)

function globals.collectgarbage(what, size)
  if what ~= nil and what ~= "collect" and what ~= "count" and what ~= "step" then
    fail("a script cannot tune the garbage collector")
  end
  return collectgarbage(what, size)
end

function globals.unpack(items, ...)
  local first, last = ...
  if (first or last) and not (math.abs(first or 1) + math.abs(last or 0) < 2 ^ 30) then
    fail("too many results to unpack")
  end
  return unpack(items, ...)
end

function globals.string.rep(text, count) return text == "" and "" or string.rep(text, count) end

local insert = table.insert
function globals.table.insert(items, ...)
  if select("#", ...) == 2 and not (math.abs((...)) < 2 ^ 31 and (...) + 0 > -2 ^ 16) then
    fail("bad argument #2 to 'insert' (position out of bounds)")
  end
  insert(changeable(items), ...)
end

local function is_less(left, right) return left < right end
function globals.table.sort(items, comes_first)
  comes_first = comes_first or is_less
  table.sort(items, function(left, right) return comes_first(left, right) end)
end

-- Redis's additions.

local function raise(text) error({ err = text }) end

globals.bit, globals.cmsgpack, globals.struct = library("bit"), library("cmsgpack"), library("struct")
globals.cjson = library("cjson")
globals.cjson.null = limits.null
globals.redis = library("redis", raise)
globals.redis.pcall = expose(host.redis.call, function(text) return { err = text } end)
for name, value in pairs(limits.constants) do globals.redis[name] = value end

local strings = getmetatable("")
for name, value in pairs(globals) do
  if type(value) == "table" then globals[name] = read_only(value) end
end
strings.__index, strings.__metatable = globals.string, read_only({ __index = globals.string })
globals._G = environment
setmetatable(globals, {
  __index = function(_, name)
    fail("Script attempted to access nonexistent global variable '" .. tostring(name) .. "'")
  end,
})

-- Returns the line of its error, if any, and then that error or its result.
local function run(body, keys, arguments, line_of_return)
  globals.KEYS, globals.ARGV, last_return, is_stopped = keys, arguments, line_of_return, false
  local line = line_of_return
  debug.sethook(hook, "", INSTRUCTIONS_PER_HOOK)
  local succeeded, result = xpcall(body, function(failure)
    line = current_line()
    if type(failure) ~= "string" then return failure end
    return (string.gsub(failure, "^sandbox:%d+", "user_script:" .. line))
  end)
  debug.sethook()
  globals.KEYS, globals.ARGV = nil, nil
  if gcinfo() > crowded then make_room() end
  return not succeeded and line, result
end

return function(source) return compile(source, SCRIPT) end, run
