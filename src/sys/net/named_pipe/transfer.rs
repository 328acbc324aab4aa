//! Makes a pipe, of which Windows reports only finished calls, look like a non-blocking socket.
//!
//! One read is always under way into a buffer of ours, and the pipe is readable once it has ended. A
//! write is copied and started, and the pipe is writable again once it has ended.

use std::collections::VecDeque;
use std::io::{self, ErrorKind::WouldBlock};
use std::mem;
use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle, OwnedHandle};
use std::sync::Arc;

use windows_sys::Win32::Foundation::{
    ERROR_BROKEN_PIPE, ERROR_NO_DATA, ERROR_PIPE_CONNECTED, ERROR_PIPE_LISTENING,
};
use windows_sys::Win32::System::Pipes::DisconnectNamedPipe;

use super::operation::{self, Call, Id, Owner};
use super::{check, is};
use crate::primitive::Mutex;
use crate::sys::Ready;

/// How far a read runs ahead of the user. A longer message comes in parts, as on tokio.
const READ_AHEAD: usize = 4096;

/// The most that one write takes, which fits the call's `u32`.
const LONGEST_WRITE: usize = 1 << 30;

pub(crate) struct Pipe(Arc<Shared>);

struct Shared {
    handle: OwnedHandle,
    state: Mutex<State>,
    /// Told of each state that the pipe may have gained, with no lock held.
    report: Box<dyn Fn(Ready) + Send + Sync>,
}

#[derive(Default)]
struct State {
    connect: Progress,
    read: Progress,
    write: Progress,
    /// What a read has brought and the user has not taken. No read is under way meanwhile.
    unread: Option<VecDeque<u8>>,
    /// The server has let a client go. What is left of that one must not reach the next.
    disconnected: bool,
    dropped: bool,
}

#[derive(Default)]
enum Progress {
    #[default]
    Idle,
    UnderWay(Id),
    /// The user has yet to hear of this.
    Failed(io::Error),
}

impl Progress {
    /// `Ok` if another call may start. An error is given once.
    fn take(&mut self) -> io::Result<()> {
        match mem::take(self) {
            Progress::Idle => Ok(()),
            Progress::Failed(error) => Err(error),
            under_way => {
                *self = under_way;
                Err(WouldBlock.into())
            }
        }
    }
}

impl Pipe {
    /// # Safety
    ///
    /// Nobody else makes an overlapped call on `handle`.
    pub(crate) unsafe fn new(
        handle: OwnedHandle,
        report: impl Fn(Ready) + Send + Sync + 'static,
    ) -> io::Result<Pipe> {
        // SAFETY: the caller's promise.
        unsafe { operation::bind(handle.as_handle())? };
        let shared = Arc::new(Shared {
            handle,
            state: Mutex::default(),
            report: Box::new(report),
        });
        let ready = shared.begin(&mut shared.state.lock());
        (shared.report)(ready);
        Ok(Pipe(shared))
    }

    /// Answers `WouldBlock` until a client has come, and then the pipe is reported writable.
    pub(crate) fn connect(&self) -> io::Result<()> {
        let mut state = self.0.state.lock();
        state.connect.take()?;
        match operation::start(self.0.clone(), Call::Connect, Vec::new()) {
            Ok(id) => {
                state.connect = Progress::UnderWay(id);
                Err(WouldBlock.into())
            }
            // A client is there already, or has come and gone and may have left bytes.
            Err(error) if is(&error, ERROR_PIPE_CONNECTED) || is(&error, ERROR_NO_DATA) => {
                let ready = self.0.begin(&mut state);
                drop(state);
                (self.0.report)(ready);
                Ok(())
            }
            Err(error) => Err(error),
        }
    }

    pub(crate) fn disconnect(&self) -> io::Result<()> {
        let mut state = self.0.state.lock();
        // SAFETY: the call takes no pointer.
        check(unsafe { DisconnectNamedPipe(self.0.handle.as_raw_handle()) })?;
        state.disconnected = true;
        Ok(())
    }

    /// Lets `take` remove some of the bytes that have arrived, and returns how many. At the end of
    /// the stream that is zero.
    pub(crate) fn read(&self, take: impl FnOnce(&mut VecDeque<u8>)) -> io::Result<usize> {
        let mut state = self.0.state.lock();
        self.0.read_ahead(&mut state);
        let Some(unread) = &mut state.unread else {
            return match state.read.take() {
                Err(error) if is(&error, ERROR_BROKEN_PIPE) => Ok(0),
                Err(error) => Err(error),
                Ok(()) => Err(WouldBlock.into()),
            };
        };
        let before = unread.len();
        take(unread);
        let count = before - unread.len();
        if unread.is_empty() {
            state.unread = None;
            self.0.read_ahead(&mut state);
        }
        Ok(count)
    }

    /// A write that fails after it has started gives its error to the next.
    pub(crate) fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        let mut state = self.0.state.lock();
        state.write.take()?;
        let bytes = &bytes[..bytes.len().min(LONGEST_WRITE)];
        let id = operation::start(self.0.clone(), Call::Write, bytes.to_vec())?;
        state.write = Progress::UnderWay(id);
        Ok(bytes.len())
    }
}

impl AsHandle for Pipe {
    fn as_handle(&self) -> BorrowedHandle<'_> {
        self.0.handle.as_handle()
    }
}

impl Drop for Pipe {
    /// A write goes on, since the user was told that it is done. The handle closes after it.
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.dropped = true;
        for progress in [&state.connect, &state.read] {
            if let Progress::UnderWay(id) = progress {
                operation::cancel(self.0.handle.as_handle(), *id);
            }
        }
    }
}

impl Shared {
    /// Starts on a peer, and returns what the pipe is ready for: nothing, while it has none.
    fn begin(self: &Arc<Self>, state: &mut State) -> Ready {
        if mem::take(&mut state.disconnected) {
            (state.read, state.write, state.unread) = (Progress::Idle, Progress::Idle, None);
        }
        self.read_ahead(state);
        match (&state.read, &state.unread) {
            (Progress::Idle, None) => Ready::EMPTY,
            (Progress::UnderWay(_), _) => Ready::WRITABLE,
            _ => Ready::READABLE | Ready::WRITABLE,
        }
    }

    /// Starts a read, if the last one has been taken. It stays idle while no client has come.
    fn read_ahead(self: &Arc<Self>, state: &mut State) {
        if matches!(state.read, Progress::Idle) && state.unread.is_none() && !state.dropped {
            state.read = match operation::start(self.clone(), Call::Read, vec![0; READ_AHEAD]) {
                Ok(id) => Progress::UnderWay(id),
                Err(error) if is(&error, ERROR_PIPE_LISTENING) => Progress::Idle,
                Err(error) => Progress::Failed(error),
            };
        }
    }
}

impl Owner for Shared {
    fn handle(&self) -> BorrowedHandle<'_> {
        self.handle.as_handle()
    }

    fn ended(self: Arc<Self>, id: Id, call: Call, bytes: io::Result<Vec<u8>>) {
        let mut state = self.state.lock();
        let (progress, mut ready) = match call {
            Call::Connect => (&mut state.connect, Ready::WRITABLE),
            Call::Read => (&mut state.read, Ready::READABLE),
            Call::Write => (&mut state.write, Ready::WRITABLE),
        };
        // A call for the client before this one.
        if !matches!(progress, Progress::UnderWay(own) if *own == id) {
            return;
        }
        *progress = Progress::Idle;
        match (bytes, call) {
            (Err(error), _) => *progress = Progress::Failed(error),
            (Ok(bytes), Call::Read) => state.unread = Some(bytes.into()),
            (Ok(_), Call::Connect) => ready |= self.begin(&mut state),
            (Ok(_), Call::Write) => {}
        }
        drop(state);
        (self.report)(ready);
    }
}
