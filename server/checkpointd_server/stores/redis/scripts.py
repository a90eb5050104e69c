"""The Redis store's scripts. Each takes and gives one MessagePack value, which is quicker than many arguments.

A shard has a hash of heads (thread -> 8 bytes of version, then the header) and a sorted set of index
entries. A thread has a hash of records, and a sorted set of their keys. All scores are 0.
"""

import hashlib

from checkpointd_server.stores.base import THREAD_BYTES


class Script:
    def __init__(self, flags: str, body: str) -> None:
        # With this first line, a full Redis refuses a script before it starts, and never halfway.
        self.text = f"#!lua{flags and ' flags='}{flags}\n{_SLICED}{body}"
        self.digest = hashlib.sha1(self.text.encode(), usedforsecurity=False).hexdigest()


# `unpack` takes only some thousand values.
_SLICED = """
local function sliced(command, key, items)
  local replies = {}
  for first = 1, #items, 2000 do
    local reply = redis.call(command, key, unpack(items, first, math.min(first + 1999, #items)))
    if command == 'HMGET' then
      for i = 1, #reply do replies[first + i - 1] = reply[i] or '' end
    end
  end
  return replies
end
"""

# KEYS: heads, records, record keys. The time is empty if the user may not ask for it.
READ = Script(
    "no-writes",
    """
local thread, keys, spans = unpack(cmsgpack.unpack(ARGV[1]))
local scans = {}
for i, span in ipairs(spans) do
  local low, high, limit, reverse, keys_only = unpack(span)
  local found
  if reverse then
    found = redis.call('ZRANGE', KEYS[3], '(' .. high, '[' .. low, 'BYLEX', 'REV', 'LIMIT', 0, limit)
  else
    found = redis.call('ZRANGE', KEYS[3], '[' .. low, '(' .. high, 'BYLEX', 'LIMIT', 0, limit)
  end
  scans[i] = {found, keys_only and {} or sliced('HMGET', KEYS[2], found)}
end
local head = redis.call('HGET', KEYS[1], thread) or ''
local clock = redis.pcall('TIME')
return cmsgpack.pack({head, sliced('HMGET', KEYS[2], keys), scans, clock.err and {} or clock})
""",
)

# KEYS: heads, entries, then each commit's records and record keys. Nothing rolls back, so checks come first.
_COMMIT = """
local function scored(members, step)
  local items = {}
  for i = 1, #members, step do
    items[#items + 1] = '0'
    items[#items + 1] = members[i]
  end
  return items
end

local function apply(commit, records, order)
  local thread, if_version, version, header, absent, puts, deletes, added, removed = unpack(commit)
  local head = redis.call('HGET', KEYS[1], thread)
  local current = head and string.sub(head, 1, 8) or string.rep('\\0', 8)
  if current ~= if_version then return current == version end
  for _, key in ipairs(absent) do
    if redis.call('HEXISTS', records, key) == 1 then return false end
  end
  if header then
    redis.call('HSET', KEYS[1], thread, version .. header)
  else
    redis.call('HDEL', KEYS[1], thread)
  end
  sliced('HDEL', records, deletes)
  sliced('ZREM', order, deletes)
  sliced('HSET', records, puts)
  sliced('ZADD', order, scored(puts, 2))
  sliced('ZREM', KEYS[2], removed)
  sliced('ZADD', KEYS[2], scored(added, 1))
  return true
end

local outcomes = {}
for i, commit in ipairs(cmsgpack.unpack(ARGV[1])) do
  outcomes[i] = apply(commit, KEYS[2 * i + 1], KEYS[2 * i + 2])
end
return cmsgpack.pack(outcomes)
"""
COMMIT = Script("", _COMMIT)
COMMIT_WHEN_FULL = Script("allow-oom", _COMMIT)

# KEYS: heads, entries.
FIND = Script(
    "no-writes",
    f"""
local low, high, limit = unpack(cmsgpack.unpack(ARGV[1]))
local entries = redis.call('ZRANGE', KEYS[2], '[' .. low, '(' .. high, 'BYLEX', 'LIMIT', 0, limit)
local threads = {{}}
for i, entry in ipairs(entries) do threads[i] = string.sub(entry, -{THREAD_BYTES}) end
return cmsgpack.pack({{entries, sliced('HMGET', KEYS[1], threads)}})
""",
)

# KEYS: the format. A full Redis can be upgraded too.
SET_FORMAT = Script(
    "allow-oom",
    """
local format = cmsgpack.unpack(ARGV[1])
local stored, shards = string.match(redis.call('GET', KEYS[1]), '^checkpointd (%d+) (.*)$')
if tonumber(stored) == format - 1 then redis.call('SET', KEYS[1], 'checkpointd ' .. format .. ' ' .. shards) end
return cmsgpack.pack(true)
""",
)

# KEYS: the format. Since it does not declare `no-writes`, a Redis that takes no writes refuses to start it.
WRITE_NOTHING = Script("allow-oom", "return cmsgpack.pack(true)")
