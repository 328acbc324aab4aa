-- For wrk: one request in 100 goes to the handler that blocks.

local sent = 0

function request()
  sent = sent + 1
  return wrk.format("GET", sent % 100 == 0 and "/block" or "/json")
end
