//! The figures in what wrk, oha, hey or ab has printed.

#[derive(Debug, Default, PartialEq)]
pub struct LoadReport {
    /// Requests per second.
    pub rate: Option<f64>,
    /// Latencies, in seconds.
    pub p50: Option<f64>,
    pub p90: Option<f64>,
    pub p99: Option<f64>,
    pub slowest: Option<f64>,
    /// Requests that failed, or whose status the tool or HTTP calls an error.
    pub errors: Option<f64>,
}

/// The part of the output that a line is in.
#[derive(Clone, Copy, PartialEq)]
enum Section {
    Other,
    /// The percentiles of all requests. ab names their unit only in its heading.
    Percentiles {
        unit: &'static str,
    },
    Statuses,
    Errors,
}

impl LoadReport {
    pub fn read(output: &str) -> LoadReport {
        let mut report = LoadReport::default();
        let mut section = Section::Other;
        let (mut loads, mut errors, mut counts_errors) = (0, Some(0.0), false);
        for line in output.lines().map(str::trim) {
            let words: Vec<&str> = line.split_whitespace().collect();
            let mut add_errors =
                |count: &str| errors = errors.zip(number(count)).map(|(a, b)| a + b);
            match (section, &words[..]) {
                (_, []) => section = Section::Other,
                (_, ["Latency", "Distribution" | "distribution:"])
                | (_, ["Response", "time", "distribution:"]) => {
                    section = Section::Percentiles { unit: "" };
                }
                (_, ["Percentage", "of", "the", "requests", .., "(ms)"]) => {
                    section = Section::Percentiles { unit: "ms" };
                }
                (_, ["Status", "code", "distribution:"]) => {
                    (section, counts_errors) = (Section::Statuses, true);
                }
                (_, ["Error", "distribution:"]) => section = Section::Errors,

                (_, ["Requests/sec:", rate, ..] | ["Requests", "per", "second:", rate, ..]) => {
                    loads += 1;
                    report.rate = number(rate);
                }
                (_, ["Slowest:", time @ ..]) => report.slowest = spaced_seconds(time),
                (_, ["Latency", _mean, _deviation, most, _share]) => report.slowest = seconds(most),
                // wrk prints its lines about errors only if there were some.
                (_, [_, "requests", "in", _, _, "read"]) => counts_errors = true,
                (_, ["Socket", "errors:", kinds @ ..]) => {
                    let counts = kinds.iter().skip(1).step_by(2);
                    counts.for_each(|count| add_errors(count.trim_end_matches(',')));
                }
                (_, ["Non-2xx", .., "responses:", count]) => add_errors(count),
                (_, ["Failed", "requests:", count]) => {
                    counts_errors = true;
                    add_errors(count);
                }

                (Section::Statuses, [status, count, "responses"])
                    if status.starts_with("[4") || status.starts_with("[5") =>
                {
                    add_errors(count);
                }
                // These are the requests that were under way when oha's time ran out.
                (Section::Errors, [_, "aborted", "due", "to", "deadline"]) => {}
                (Section::Errors, [count, ..]) if count.starts_with('[') => {
                    add_errors(count.trim_matches(['[', ']']));
                }
                (Section::Percentiles { unit }, [share, rest @ ..]) if share.ends_with('%') => {
                    let time = match rest {
                        ["in", time @ ..] => spaced_seconds(time),
                        [time, ..] => seconds(&format!("{time}{unit}")),
                        [] => None,
                    };
                    match number(share.trim_end_matches('%')) {
                        Some(50.0) => report.p50 = time,
                        Some(90.0) => report.p90 = time,
                        Some(99.0) => report.p99 = time,
                        Some(100.0) => report.slowest = time,
                        _ => {}
                    }
                }
                _ => {}
            }
        }
        report.errors = errors.filter(|_| counts_errors);
        // Of several loads in one command, none speaks for the whole run.
        if loads > 1 {
            LoadReport::default()
        } else {
            report
        }
    }
}

fn number(text: &str) -> Option<f64> {
    text.parse()
        .ok()
        .filter(|number: &f64| number.is_finite() && *number >= 0.0)
}

/// Reads a time such as `1.5ms`.
fn seconds(text: &str) -> Option<f64> {
    let (amount, unit) = text.split_at(text.find(char::is_alphabetic)?);
    let scale = match unit {
        "ns" => 1e-9,
        "us" => 1e-6,
        "ms" => 1e-3,
        "s" | "sec" | "secs" => 1.0,
        "m" | "min" => 60.0,
        _ => return None,
    };
    Some(number(amount)? * scale)
}

/// Reads a number and its unit, as two words. oha's unit can also be `10 sec`.
fn spaced_seconds(words: &[&str]) -> Option<f64> {
    match words {
        [amount, unit] => seconds(&format!("{amount}{unit}")),
        [amount, times, unit] => Some(number(amount)? * seconds(&format!("{times}{unit}"))?),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WRK: &str = "
  Thread Stats   Avg      Stdev     Max   +/- Stdev
    Latency     9.48ms    8.73ms   1.25s    81.70%
    Req/Sec   206.70     61.49   303.00     70.00%
  Latency Distribution
     50%  692.00us
     75%   12.34ms
     90%   20.13ms
     99%   42.73ms
  209 requests in 1.02s, 106.13KB read
  Socket errors: connect 1, read 0, write 2, timeout 4
  Non-2xx or 3xx responses: 200
Requests/sec:    204.83
";

    const HEY: &str = "
  Slowest:\t0.0326 secs
  Requests/sec:\t219.6675

Response time histogram:
  0.001 [1]\t|■

Latency distribution:
  50% in 0.0082 secs
  90%% in 0.0162 secs
  99% in 0.0310 secs

Status code distribution:
  [200]\t150 responses
  [404]\t50 responses

Error distribution:
  [4]\tGet \"http://127.0.0.1:1/\": connection refused
";

    const OHA: &str = "
  Slowest:\t1.5000 10 sec
  Requests/sec:\t1000.5000

Response time distribution:
  50.00% in 0.2500 ms
  90.00% in 1.0000 ms
  99.00% in 2.0000 ms
  99.90% in 9.0000 ms

Response time distribution (4xx + 5xx only):
  50.00% in 7.0000 ms

Status code distribution:
  [304] 10 responses
  [503] 3 responses

Error distribution:
  [50] aborted due to deadline
  [2] connection closed before message completed
";

    const AB: &str = "
Failed requests:        3
   (Connect: 0, Receive: 0, Length: 3, Exceptions: 0)
Non-2xx responses:      100
Requests per second:    283.75 [#/sec] (mean)

Percentage of the requests served within a certain time (ms)
  50%      3
  90%      8
  99%     11
 100%     12 (longest request)
";

    /// The rate, the four latencies in microseconds, and the errors, each rounded.
    fn figures(output: &str) -> [Option<u64>; 6] {
        let it = LoadReport::read(output);
        let [a, b, c, d] = [it.p50, it.p90, it.p99, it.slowest].map(|time| Some(time? * 1e6));
        [it.rate, a, b, c, d, it.errors].map(|figure| Some(figure?.round() as u64))
    }

    #[test]
    fn each_tool_is_read_in_its_own_units() {
        for (output, expected) in [
            (WRK, [205, 692, 20_130, 42_730, 1_250_000, 207]),
            (HEY, [220, 8_200, 16_200, 31_000, 32_600, 54]),
            (OHA, [1001, 250, 1_000, 2_000, 15_000_000, 5]),
            (AB, [284, 3_000, 8_000, 11_000, 12_000, 103]),
        ] {
            assert_eq!(figures(output), expected.map(Some), "{output}");
        }
    }

    #[test]
    fn what_cannot_be_read_is_left_out_and_never_zero() {
        assert_eq!(figures("all is well\n 50% of it\n"), [None; 6]);
        assert_eq!(figures(&format!("{WRK}{WRK}")), [None; 6]);
        assert_eq!(figures("Requests/sec: NaN"), [None; 6]);
        assert_eq!(figures(&WRK.replace("timeout 4", "timeout many"))[5], None);
        assert_eq!(figures(&WRK.replace("692.00us", "692,00us"))[1], None);
        let quiet = "  9 requests in 1.02s, 1KB read\nRequests/sec: 9";
        assert_eq!(figures(quiet), [Some(9), None, None, None, None, Some(0)]);
    }
}
