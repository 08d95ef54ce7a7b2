-- Lua's matcher backtracks without limit. A search that could take long goes to `slow`, which has one.
local guarded, slow, fail = ...

local find, gmatch, gsub, match, sub = string.find, string.gmatch, string.gsub, string.match, string.sub
local MAX_REMEMBERED, SHORT = 1000, 1000

local safe_lengths, remembered = {}, 0

local function is_safe(text, pattern)
  if type(text) == "number" then text = text .. "" end
  if type(pattern) == "number" then pattern = pattern .. "" end
  if type(text) ~= "string" or type(pattern) ~= "string" then return true end -- Lua refuses it.
  local length = safe_lengths[pattern] or slow.safe_length(pattern)
  if not safe_lengths[pattern] and #pattern <= SHORT then
    if remembered == MAX_REMEMBERED then safe_lengths, remembered = {}, 0 end
    safe_lengths[pattern], remembered = length, remembered + 1
  end
  return #text <= length
end

-- A match is its first and last position, and then its captures.
local function captures(text, found)
  if #found == 2 then return sub(text, found[1], found[2]) end
  return unpack(found, 3)
end

function guarded.find(text, pattern, start, is_plain)
  if is_safe(text, pattern) then return find(text, pattern, start, is_plain) end
  local found = slow.matches(is_plain and "plain" or "find", text, pattern, start or 1, 1)[1]
  if found then return unpack(found) end
  return nil
end

function guarded.match(text, pattern, start)
  if is_safe(text, pattern) then return match(text, pattern, start) end
  local found = slow.matches("match", text, pattern, start or 1, 1)[1]
  if found then return captures(text, found) end
  return nil
end

function guarded.gmatch(text, pattern)
  if is_safe(text, pattern) and not (type(pattern) == "string" and sub(pattern, 1, 1) == "^") then
    return gmatch(text, pattern)
  end
  local all, index = slow.matches("gmatch", text, pattern, 1, math.huge), 0
  return function()
    index = index + 1
    if all[index] then return captures(text, all[index]) end
  end
end
guarded.gfind = guarded.gmatch

local function replacement(with, whole, ...)
  if type(with) == "function" then return with(...) end
  if type(with) == "table" then return with[...] end
  local groups = { [0] = whole, ... }
  return (gsub(with, "%%(.)", function(sign)
    return not tonumber(sign) and sign or groups[tonumber(sign)] or fail("invalid capture index")
  end))
end

function guarded.gsub(text, pattern, with, most)
  local is_long = type(with) == "string" and #with > SHORT
  if not is_long and is_safe(text, pattern) then return gsub(text, pattern, with, most) end
  local all, parts, copied = slow.matches("match", text, pattern, 1, most or math.huge), {}, 0
  for index, found in ipairs(all) do
    local whole = sub(text, found[1], found[2])
    parts[2 * index - 1] = sub(text, copied + 1, found[1] - 1)
    parts[2 * index] = replacement(with, whole, captures(text, found)) or whole
    copied = found[2]
  end
  return table.concat(parts) .. sub(text, copied + 1), #all
end
