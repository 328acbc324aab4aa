-- For wrk: prints requests, microseconds, the p99 in microseconds, and errors.

function report(summary, p99)
  local errors = 0
  for _, count in pairs(summary.errors) do errors = errors + count end
  print(string.format("figures %d %d %d %d", summary.requests, summary.duration, p99, errors))
end

function done(summary, latency)
  report(summary, latency:percentile(99))
end
