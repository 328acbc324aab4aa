//! The copies on gmp and on tokio, over streams that answer by a seeded script. Both must make the
//! same calls and leave the same budget, or a later operation would yield on one side only.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::pin::{Pin, pin};
use std::task::{Context, Poll};

use fastrand::Rng;

use crate::support::watchdog;

struct Script {
    rng: Rng,
    log: Vec<String>,
}

struct Stream<'a>(&'a RefCell<Script>);

impl Stream<'_> {
    /// How many of `offered` bytes the call moves.
    fn answer(&self, call: &str, offered: usize) -> Poll<io::Result<usize>> {
        let script = &mut *self.0.borrow_mut();
        let answer = match script.rng.u8(..20) {
            0 => Poll::Ready(Ok(0)),
            1 => Poll::Ready(Err(ErrorKind::BrokenPipe.into())),
            2 => Poll::Ready(Err(ErrorKind::Interrupted.into())),
            3..12 => Poll::Pending,
            _ => Poll::Ready(Ok(script.rng.usize(1..9).min(offered))),
        };
        script.log.push(format!("{call} {offered}: {answer:?}"));
        answer
    }
}

macro_rules! side {
    ($side:ident, $api:ident) => {
        mod $side {
            use $api::io::{AsyncRead, AsyncWrite, BufReader, ReadBuf, copy, copy_buf};
            use $api::task::coop;

            use super::*;

            impl AsyncRead for Stream<'_> {
                fn poll_read(
                    self: Pin<&mut Self>,
                    _: &mut Context<'_>,
                    buf: &mut ReadBuf<'_>,
                ) -> Poll<io::Result<()>> {
                    (self.answer("read", buf.remaining())).map_ok(|it| buf.put_slice(&vec![0; it]))
                }
            }

            impl AsyncWrite for Stream<'_> {
                fn poll_write(
                    self: Pin<&mut Self>,
                    _: &mut Context<'_>,
                    buf: &[u8],
                ) -> Poll<io::Result<usize>> {
                    self.answer("write", buf.len())
                }

                fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
                    self.answer("flush", 0).map_ok(drop)
                }

                fn poll_shutdown(
                    self: Pin<&mut Self>,
                    _: &mut Context<'_>,
                ) -> Poll<io::Result<()>> {
                    unreachable!("a copy in one direction shuts nothing down")
                }
            }

            pub fn log(seed: u64) -> Vec<String> {
                let mut rng = Rng::with_seed(seed);
                let is_buffered = rng.bool();
                let script = RefCell::new(Script {
                    rng,
                    log: Vec::new(),
                });
                let (mut from, mut to) = (Stream(&script), Stream(&script));
                let mut copying = pin!(async {
                    match is_buffered {
                        false => copy(&mut from, &mut to).await,
                        true => copy_buf(&mut BufReader::new(from), &mut to).await,
                    }
                });
                let runtime = $api::runtime::Builder::new_current_thread().build();
                runtime.unwrap().block_on(poll_fn(|cx| {
                    let outcome = copying.as_mut().poll(cx).map_err(|error| error.kind());
                    let mut left = 0;
                    while coop::has_budget_remaining() {
                        assert!(pin!(coop::consume_budget()).poll(cx).is_ready());
                        left += 1;
                    }
                    (script.borrow_mut().log).push(format!("{outcome:?}, with {left} units left"));
                    cx.waker().wake_by_ref();
                    outcome.map(drop)
                }));
                script.borrow().log.clone()
            }
        }
    };
}

side!(on_gmp, gmp);
side!(on_tokio, tokio);

#[test]
fn a_copy_makes_tokios_calls_and_spends_its_budget() {
    watchdog(|| {
        for seed in 0..2000 {
            let (ours, theirs) = (on_gmp::log(seed), on_tokio::log(seed));
            // Each log ends with the copy's result, so a shorter one differs there.
            for (at, (our, their)) in ours.iter().zip(&theirs).enumerate() {
                assert_eq!(our, their, "seed {seed}, after {:#?}", &ours[..at]);
            }
        }
    });
}
