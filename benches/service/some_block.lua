-- For wrk with one thread: one request in 100 blocks, and the p99 is that of the others.
-- wrk cannot tell which request an answer is for, so each carries the time at which it was sent.

dofile("flood.lua")

local ffi = require("ffi")
ffi.cdef("int clock_gettime(int clock, long *time);")
local MONOTONIC, time = 1, ffi.new("long[2]")

local function micros()
  ffi.C.clock_gettime(MONOTONIC, time)
  return tonumber(time[0]) * 1e6 + tonumber(time[1] / 1000)
end

local sent = 0
local REST = " HTTP/1.1\r\nHost: localhost\r\n\r\n"
-- How many answers took each number of microseconds.
waits = {}

function request()
  sent = sent + 1
  if sent % 100 == 0 then return "GET /block" .. REST end
  return string.format("GET /echo/%d%s", micros(), REST)
end

function response(_, _, body)
  local sent_at = tonumber(body)
  if sent_at then
    local wait = micros() - sent_at
    waits[wait] = (waits[wait] or 0) + 1
  end
end

local client
function setup(thread) client = thread end

function done(summary)
  local counts, sorted, left = client:get("waits"), {}, 0
  for wait, count in pairs(counts) do
    sorted[#sorted + 1], left = wait, left + count
  end
  table.sort(sorted)
  local slowest = left / 100
  for _, wait in ipairs(sorted) do
    left = left - counts[wait]
    if left <= slowest then return report(summary, wait) end
  end
end
