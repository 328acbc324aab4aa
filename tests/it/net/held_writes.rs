//! A poll's small writes in a row are held under `TCP_CORK`, and something always clears that.
//!
//! The kernel never clears the option, so these tests read it and time nothing.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::Barrier;
use std::time::Duration;
use std::{env, hint, net, process, thread};

use gmp::io::{AsyncReadExt, AsyncWriteExt};
use gmp::net::{TcpStream, UdpSocket, UnixStream};
use gmp::runtime::{Builder, Retake};
use gmp::task::{block_in_place, yield_now};

use crate::support::{this_program, watchdog};

fn is_corked(socket: RawFd) -> bool {
    let (mut value, mut length): (libc::c_int, libc::socklen_t) = (0, 4);
    let place = (&raw mut value).cast();
    // SAFETY: `place` is valid for `length` bytes.
    let status = unsafe {
        libc::getsockopt(
            socket,
            libc::IPPROTO_TCP,
            libc::TCP_CORK,
            place,
            &mut length,
        )
    };
    assert_eq!(status, 0);
    value != 0
}

fn std_pair() -> (net::TcpStream, net::TcpStream) {
    let listener = net::TcpListener::bind("127.0.0.1:0").unwrap();
    let near = net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    near.set_nonblocking(true).unwrap();
    near.set_nodelay(true).unwrap();
    (near, listener.accept().unwrap().0)
}

struct Writer {
    stream: TcpStream,
    /// To ask the stream for it would end the run.
    socket: RawFd,
    written: usize,
}

impl Writer {
    fn new(stream: net::TcpStream) -> Writer {
        Writer {
            socket: stream.as_raw_fd(),
            stream: TcpStream::from_std(stream).unwrap(),
            written: 0,
        }
    }

    /// Makes a run of two writes in a new poll, and tells whether it is held.
    async fn run(&mut self) -> bool {
        yield_now().await;
        for _ in 0..2 {
            self.stream.write_u8(self.written as u8).await.unwrap();
            self.written += 1;
        }
        is_corked(self.socket)
    }

    /// Returns in the middle of a run that is held.
    async fn held(mut self) -> Writer {
        while !self.run().await {}
        self
    }
}

/// It has sent too few segments to fill the congestion window, so only the cork holds bytes back.
async fn held_pair() -> (Writer, net::TcpStream) {
    loop {
        let (near, far) = std_pair();
        let mut near = Writer::new(near);
        for _ in 0..5 {
            if near.run().await {
                return (near, far);
            }
        }
    }
}

fn assert_gets(mut far: &net::TcpStream, length: usize) {
    let mut bytes = vec![0; length];
    far.read_exact(&mut bytes).unwrap();
    assert!(bytes.into_iter().eq((0..length).map(|it| it as u8)));
}

fn in_task_with(retake: Retake, test: impl Future<Output = ()> + Send + 'static) {
    watchdog(move || {
        let mut builder = Builder::new_multi_thread();
        let builder = builder.worker_threads(2).retake_from(retake).enable_all();
        let runtime = builder.build().unwrap();
        runtime.block_on(runtime.spawn(test)).unwrap();
    });
}

fn in_task(test: impl Future<Output = ()> + Send + 'static) {
    in_task_with(Retake::All, test);
}

#[test]
fn a_run_is_pushed_when_its_poll_ends_and_nagle_is_left_as_it_was() {
    in_task(async {
        for nodelay in [true, false] {
            let (near, far) = std_pair();
            near.set_nodelay(nodelay).unwrap();
            let near = Writer::new(near).held().await;
            yield_now().await;
            assert!(!is_corked(near.socket));
            assert_eq!(near.stream.nodelay().unwrap(), nodelay);
            assert_gets(&far, near.written);
        }
    });
}

#[test]
fn a_run_is_pushed_although_its_poll_goes_on_to_sleep_or_compute() {
    let stalls: [fn(); 2] = [hint::spin_loop, || thread::sleep(Duration::from_millis(1))];
    for (retake, stall) in [Retake::All, Retake::Never]
        .into_iter()
        .flat_map(|retake| stalls.map(|stall| (retake, stall)))
    {
        in_task_with(retake, async move {
            let (near, far) = held_pair().await;
            while is_corked(near.socket) {
                stall();
            }
            assert_gets(&far, near.written);
        });
    }
}

#[test]
fn a_call_that_may_wait_for_the_bytes_or_see_the_cork_pushes_first() {
    in_task(async {
        let (other, mut feed) = std_pair();
        let other = TcpStream::from_std(other).unwrap();
        feed.write_all(&[0; 2]).unwrap();
        other.readable().await.unwrap();
        let (local, _peer) = UnixStream::pair().unwrap();
        local.writable().await.unwrap();
        let udp = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let own_address = udp.local_addr().unwrap();
        udp.connect(own_address).await.unwrap();
        udp.send(&[0]).await.unwrap();
        udp.readable().await.unwrap();
        let calls: [&(dyn Fn(&Writer) + Sync); 10] = [
            &|_| assert_eq!(local.try_write(&[0]).unwrap(), 1),
            &|_| assert_eq!(udp.try_send(&[0]).unwrap(), 1),
            &|_| assert_eq!(udp.try_send_to(&[0], own_address).unwrap(), 1),
            &|_| assert_eq!(udp.try_recv_from(&mut [0]).unwrap().0, 1),
            &|near| {
                let look = || assert!(!is_corked(near.stream.as_raw_fd()));
                thread::scope(|scope| scope.spawn(look).join().unwrap());
            },
            &|_| assert_eq!(other.try_read(&mut [0]).unwrap(), 1),
            &|_| assert_eq!(other.try_write(&[0]).unwrap(), 1),
            &|near| assert!(near.stream.try_write(&[0; 20_000]).is_ok()),
            &|near| assert!(!is_corked(near.stream.as_fd().as_raw_fd())),
            &|near| block_in_place(|| assert!(!is_corked(near.socket))),
        ];
        for call in calls {
            let (near, far) = held_pair().await;
            call(&near);
            assert!(!is_corked(near.socket));
            assert_gets(&far, near.written);
        }
    });
}

#[test]
fn a_reset_in_the_same_poll_loses_no_byte_on_whichever_thread_it_comes() {
    in_task(async {
        let closes: [fn(TcpStream); 2] = [drop, |it| thread::spawn(|| drop(it)).join().unwrap()];
        for close in closes {
            let (near, far) = held_pair().await;
            // Not through the stream, which would push.
            // SAFETY: the stream keeps the socket open.
            let socket = unsafe { BorrowedFd::borrow_raw(near.socket) };
            let socket = socket2::SockRef::from(&socket);
            socket.set_linger(Some(Duration::ZERO)).unwrap();
            close(near.stream);
            assert_gets(&far, near.written);
        }
    });
}

#[test]
fn a_socket_leaves_its_runtime_without_a_cork() {
    in_task(async {
        let (near, _far) = held_pair().await;
        assert!(!is_corked(near.stream.into_std().unwrap().as_raw_fd()));
    });
}

/// Has a copy of this program run the calling test's `exit` on a socket, and checks that it has
/// left no cork in that.
fn leaves_no_cork(exit: fn(net::TcpStream)) {
    const MARK: &str = "GMP_TEST_INPUT_IS_A_SOCKET";
    if env::var_os(MARK).is_some() {
        return exit(io::stdin().as_fd().try_clone_to_owned().unwrap().into());
    }
    let (near, _far) = std_pair();
    let child = this_program()
        .args(["--exact", thread::current().name().unwrap()])
        .env(MARK, "1")
        .stdin(OwnedFd::from(near.try_clone().unwrap()))
        .output();
    assert_eq!(child.unwrap().status.code(), Some(EXITED));
    assert!(!is_corked(near.as_raw_fd()));
}

const EXITED: i32 = 7;

#[test]
fn an_exit_on_another_thread_pushes_first() {
    leaves_no_cork(|near| {
        in_task(async {
            let _near = Writer::new(near).held().await;
            thread::spawn(|| process::exit(EXITED)).join().unwrap();
        });
    });
}

#[test]
fn nothing_is_held_once_an_exit_has_begun() {
    static STEP: Barrier = Barrier::new(2);
    /// Handlers run last in, first out, so this one follows gmp's.
    extern "C" fn let_the_task_write() {
        STEP.wait();
        STEP.wait();
    }
    leaves_no_cork(|near| {
        // SAFETY: the handler is a function of this program.
        unsafe { libc::atexit(let_the_task_write) };
        in_task(async {
            let mut near = Writer::new(near).held().await;
            let exit = thread::spawn(|| process::exit(EXITED));
            block_in_place(|| STEP.wait());
            for _ in 0..1000 {
                if near.run().await {
                    process::abort();
                }
            }
            STEP.wait();
            exit.join().unwrap();
        });
    });
}

/// Closes the socket as the death of its process does, with no chance for gmp to act.
fn close_as_a_kill_would(socket: RawFd) {
    let null = std::fs::File::open("/dev/null").unwrap();
    // SAFETY: the number stays open, for the stream that owns it.
    assert_eq!(unsafe { libc::dup2(null.as_raw_fd(), socket) }, socket);
}

/// Makes as many runs as it takes a new socket to hold one, and is killed in the last.
async fn assert_kill_loses_nothing(prepare: fn(&TcpStream, &net::TcpStream)) {
    // On a busy machine, sysmon may push first.
    for _ in 0..10 {
        let (near, far) = std_pair();
        let mut near = Writer::new(near);
        prepare(&near.stream, &far);
        for _ in 0..5 {
            near.run().await;
        }
        close_as_a_kill_would(near.socket);
        assert_gets(&far, near.written);
    }
}

#[test]
fn a_kill_loses_no_run_that_began_with_unread_input() {
    in_task(assert_kill_loses_nothing(|_, mut far| {
        far.write_all(b"unread").unwrap();
    }));
}

#[test]
fn a_kill_loses_no_run_that_began_with_zero_linger() {
    in_task(assert_kill_loses_nothing(|near, _| {
        near.set_zero_linger().unwrap();
    }));
}

#[test]
fn a_kill_loses_no_run_during_which_zero_linger_was_set() {
    in_task(async {
        let (near, far) = held_pair().await;
        near.stream.set_zero_linger().unwrap();
        close_as_a_kill_would(near.socket);
        assert_gets(&far, near.written);
    });
}

#[test]
fn runs_are_held_again_once_the_input_has_been_read() {
    in_task(async {
        let (mut near, mut far) = held_pair().await;
        far.write_all(b"?").unwrap();
        near.stream.readable().await.unwrap();
        for _ in 0..300 {
            assert!(!near.run().await);
        }
        near.stream.read_u8().await.unwrap();
        near.held().await;
    });
}

#[test]
fn the_programs_own_cork_stays() {
    in_task(async {
        let (mut near, _far) = held_pair().await;
        let (socket, on): (RawFd, libc::c_int) = (near.stream.as_raw_fd(), 1);
        let on = (&raw const on).cast();
        // SAFETY: `on` is valid for 4 bytes.
        unsafe { libc::setsockopt(socket, libc::IPPROTO_TCP, libc::TCP_CORK, on, 4) };
        for _ in 0..300 {
            assert!(near.run().await);
            yield_now().await;
            assert!(is_corked(socket));
        }
    });
}

#[test]
fn writes_to_a_peer_that_has_closed_are_not_held() {
    in_task(async {
        let (mut near, far) = held_pair().await;
        far.shutdown(net::Shutdown::Write).unwrap();
        assert_eq!(near.stream.read(&mut [0]).await.unwrap(), 0);
        for _ in 0..300 {
            assert!(!near.run().await);
        }
    });
}

#[test]
fn nothing_is_held_where_sysmon_does_not_watch() {
    async fn never_held() -> io::Result<()> {
        let (near, _far) = std_pair();
        let mut near = Writer::new(near);
        for _ in 0..300 {
            assert!(!near.run().await);
        }
        Ok(())
    }
    super::run(never_held);
    in_task(async {
        block_in_place(|| gmp::runtime::Handle::current().block_on(never_held())).unwrap();
    });
}
