//! A socket and the runtime that it belongs to.

use std::pin::pin;
use std::task::{Context, Poll};

use gmp::io::{AsyncReadExt, AsyncWriteExt};
use gmp::net::TcpListener;
use gmp::runtime::{Builder, Runtime, is_rt_shutdown_err};

use super::tcp_pair;
use crate::support::{WakeCount, panic_message, watchdog};

#[test]
fn a_socket_serves_any_executor_while_its_runtime_lives() {
    watchdog(|| {
        let runtime = Runtime::new().unwrap();
        let (mut client, mut server) = runtime.block_on(tcp_pair()).unwrap();
        let both = futures::future::try_join(client.read_u8(), server.write_u8(6));
        assert_eq!(futures::executor::block_on(both).unwrap().0, 6);
    });
}

#[test]
fn shutting_the_runtime_down_fails_whoever_waits() {
    watchdog(|| {
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (wakes, waker) = WakeCount::new();
        let mut cx = Context::from_waker(&waker);
        let mut accept = pin!(listener.accept());
        assert!(accept.as_mut().poll(&mut cx).is_pending());
        drop(runtime);
        assert_eq!(wakes.get(), 1);
        assert!(
            matches!(accept.poll(&mut cx), Poll::Ready(Err(error)) if is_rt_shutdown_err(&error))
        );
    });
}

#[test]
fn a_runtime_without_io_says_how_to_enable_it() {
    let runtime = Builder::new_current_thread().build().unwrap();
    let message = panic_message(|| runtime.block_on(TcpListener::bind("127.0.0.1:0")));
    assert!(message.contains("enable_io"), "{message}");
}

#[test]
#[cfg(all(unix, debug_assertions))]
fn a_blocking_socket_is_refused_with_the_fix() {
    let runtime = Runtime::new().unwrap();
    let _inside = runtime.enter();
    let blocking = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    assert!(panic_message(|| TcpListener::from_std(blocking)).contains("set_nonblocking(true)"));
}
