//! From the bytes of a request to the bytes of its answer. No I/O.

use httparse::{EMPTY_HEADER, Header, Request, Status};

const MAX_HEAD: usize = 8 * 1024;
const MAX_HEADERS: usize = 64;
const MAX_BODY: usize = 64 * 1024;

pub enum Step {
    NeedMore,
    /// The request took up `length` bytes, and another may follow.
    Answered {
        length: usize,
    },
    /// The answer was the last on this connection.
    Close,
}

/// If `input` starts with a whole request, or a bad one, appends the answer to `output`.
pub fn answer(input: &[u8], output: &mut Vec<u8>) -> Step {
    try_answer(input, output).unwrap_or_else(|status| {
        write_head(output, status, 0, false);
        Step::Close
    })
}

fn try_answer(input: &[u8], output: &mut Vec<u8>) -> Result<Step, &'static str> {
    let mut headers: [Header<'_>; MAX_HEADERS] = [EMPTY_HEADER; MAX_HEADERS];
    let mut request: Request<'_, '_> = Request::new(&mut headers);
    let head_length: usize = match request.parse(&input[..input.len().min(MAX_HEAD)]) {
        Ok(Status::Complete(length)) => length,
        Ok(Status::Partial) if input.len() < MAX_HEAD => return Ok(Step::NeedMore),
        Ok(Status::Partial) | Err(httparse::Error::TooManyHeaders) => {
            return Err("431 Request Header Fields Too Large");
        }
        Err(_) => return Err("400 Bad Request"),
    };
    let length: usize = head_length + body_length(&request)?;
    let Some(body) = input.get(head_length..length) else {
        return Ok(Step::NeedMore);
    };

    let (status, content): (&str, &[u8]) = match (request.method, request.path) {
        (Some("GET" | "HEAD"), Some("/")) => ("200 OK", b"Hello from gmp\n"),
        (Some("POST"), Some("/echo")) => ("200 OK", body),
        _ => ("404 Not Found", b"Try GET / or POST /echo\n"),
    };
    let keep_alive: bool = request.version == Some(1)
        && !values(&request, "connection").any(|value| value.eq_ignore_ascii_case(b"close"));
    write_head(output, status, content.len(), keep_alive);
    if request.method != Some("HEAD") {
        output.extend_from_slice(content);
    }
    Ok(if keep_alive {
        Step::Answered { length }
    } else {
        Step::Close
    })
}

/// Refuses whatever leaves a doubt about where the next request starts.
fn body_length(request: &Request<'_, '_>) -> Result<usize, &'static str> {
    if values(request, "transfer-encoding").next().is_some() {
        return Err("411 Length Required");
    }
    match values(request, "content-length").collect::<Vec<&[u8]>>()[..] {
        [] => Ok(0),
        [digits @ [_, ..]] if digits.iter().all(u8::is_ascii_digit) => {
            match String::from_utf8_lossy(digits).parse() {
                Ok(length @ ..=MAX_BODY) => Ok(length),
                _ => Err("413 Content Too Large"),
            }
        }
        _ => Err("400 Bad Request"),
    }
}

/// The comma-separated values of every header called `name`.
fn values<'a>(request: &'a Request<'_, '_>, name: &'a str) -> impl Iterator<Item = &'a [u8]> {
    (request.headers.iter())
        .filter(move |header| header.name.eq_ignore_ascii_case(name))
        .flat_map(|header| header.value.split(|&byte| byte == b','))
        .map(<[u8]>::trim_ascii)
}

fn write_head(output: &mut Vec<u8>, status: &str, length: usize, keep_alive: bool) {
    let close: &str = if keep_alive {
        ""
    } else {
        "Connection: close\r\n"
    };
    let head: String = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {length}\r\n{close}\r\n"
    );
    output.extend_from_slice(head.as_bytes());
}
