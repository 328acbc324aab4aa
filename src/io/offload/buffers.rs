//! Bytes on their way from a blocking read, or to a blocking write.

use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::ops::Range;

use super::Report;
use crate::io::ReadBuf;

/// A larger buffer is not kept for a stream that has slowed down, such as a stalled download's file.
const LARGE: usize = 16 * 1024;

/// What a read has fetched and no caller has been given yet.
#[derive(Default)]
pub(crate) struct Incoming {
    /// Kept from read to read, so that it is zeroed once.
    memory: Vec<u8>,
    unread: Range<usize>,
    /// An error, or `Ok` for the end of the stream.
    end: Report<()>,
}

impl Incoming {
    /// Answers a caller's read, unless that takes a new [`fetch`](Self::fetch).
    pub(crate) fn deliver(&mut self, buf: &mut ReadBuf<'_>) -> Option<io::Result<()>> {
        if self.unread.is_empty() {
            return self.end.take();
        }
        self.unread.start += buf.put_prefix(&self.memory[self.unread.clone()]);
        Some(Ok(()))
    }

    /// Notes that a [`fetch`](Self::fetch) is about to be started.
    #[cfg(any(feature = "fs", all(windows, feature = "process")))]
    pub(crate) fn expect_fetch(&mut self) {
        self.end = Report::Due;
    }

    /// Holds the first bytes of a read, for a [`fetch`](Self::fetch) to go on from.
    #[cfg(feature = "fs")]
    pub(crate) fn keep(&mut self, bytes: &[u8]) {
        if !bytes.is_empty() {
            (self.memory, self.unread) = (bytes.to_vec(), 0..bytes.len());
        }
    }

    /// Keeps the unread bytes, which are at the start.
    fn make_room(&mut self, len: usize) {
        if self.memory.len() < len || self.memory.len() > LARGE.max(len.saturating_mul(16)) {
            let before = std::mem::replace(&mut self.memory, vec![0; len]);
            let kept = self.unread.len();
            self.memory[..kept].copy_from_slice(&before[..kept]);
        }
    }

    /// Reads up to `len` bytes, with any that were kept. It blocks.
    pub(crate) fn fetch(&mut self, mut source: impl Read, len: usize) {
        self.make_room(len);
        let kept = self.unread.len();
        self.end = loop {
            match source.read(&mut self.memory[kept..len]) {
                Ok(0) if kept == 0 => break Report::Made(Ok(())),
                Ok(read) => {
                    self.unread = 0..kept + read;
                    break Report::None;
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => break Report::Made(Err(error)),
            }
        };
    }

    /// How far the source is ahead of the caller.
    pub(crate) fn ahead(&self) -> usize {
        self.unread.len()
    }

    /// Is there nothing to deliver: no bytes, no error and no end of the stream?
    #[cfg(feature = "fs")]
    pub(crate) fn is_empty(&self) -> bool {
        self.unread.is_empty() && matches!(self.end, Report::None)
    }

    #[cfg(feature = "fs")]
    pub(crate) fn forget(&mut self) {
        self.unread = 0..0;
        self.end = Report::None;
    }
}

/// What a write has accepted, and what has become of it.
#[derive(Default)]
pub(crate) struct Outgoing {
    bytes: Vec<u8>,
    /// The part that the OS has refused, and that is kept for another try.
    unsent: Range<usize>,
    /// Some of the bytes are not written. Unlike the report, this outlasts being told.
    failure: Option<ErrorKind>,
    pub(crate) report: Report<()>,
}

impl Outgoing {
    /// The error of an earlier write, once.
    pub(crate) fn check(&mut self) -> io::Result<()> {
        self.report.take().unwrap_or(Ok(()))
    }

    /// The answer to a flush. It stays an error for as long as the last write is incomplete.
    pub(crate) fn check_all_written(&mut self) -> io::Result<()> {
        self.check()?;
        let why = "an earlier write has failed and its bytes are lost; write them again";
        self.failure
            .map_or(Ok(()), |kind| Err(io::Error::new(kind, why)))
    }

    /// Copies up to `limit` bytes for a [`send`](Self::send), and tells how many.
    pub(crate) fn accept(&mut self, slices: &[IoSlice<'_>], limit: usize) -> usize {
        debug_assert!(!self.has_unsent());
        self.bytes.clear();
        for slice in slices {
            let len: usize = slice.len().min(limit - self.bytes.len());
            self.bytes.extend_from_slice(&slice[..len]);
        }
        self.bytes.len()
    }

    /// Writes all that was accepted in one `write_all`, which on failure does not tell how far it
    /// got. So nothing can be tried again. It blocks.
    #[cfg(feature = "io-std")]
    pub(crate) fn send(&mut self, mut sink: impl Write) {
        self.record(sink.write_all(&self.bytes));
    }

    /// Writes all that was accepted, and keeps what the OS refuses. It blocks.
    #[cfg(feature = "fs")]
    pub(crate) fn send_or_keep(&mut self, sink: impl Write) {
        self.unsent = 0..self.bytes.len();
        self.send_unsent(sink);
    }

    /// Goes on where the OS last refused. It blocks.
    #[cfg(feature = "fs")]
    pub(crate) fn send_unsent(&mut self, mut sink: impl Write) {
        while self.has_unsent() {
            match sink.write(&self.bytes[self.unsent.clone()]) {
                Ok(0) => return self.record(Err(ErrorKind::WriteZero.into())),
                Ok(written) => self.unsent.start += written,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return self.record(Err(error)),
            }
        }
        self.record(Ok(()));
    }

    pub(crate) fn record(&mut self, result: io::Result<()>) {
        self.failure = result.as_ref().err().map(io::Error::kind);
        self.report = Report::Made(result);
    }

    /// For when all is written.
    #[cfg(feature = "fs")]
    pub(crate) fn release_if_large(&mut self) {
        if self.bytes.capacity() > LARGE {
            self.bytes = Vec::new();
        }
    }

    pub(crate) fn has_unsent(&self) -> bool {
        !self.unsent.is_empty()
    }

    /// For when the position moves: the kept bytes would land in the wrong place.
    #[cfg(feature = "fs")]
    pub(crate) fn give_up_unsent(&mut self) {
        self.unsent = 0..0;
    }

    /// For a caller that repairs the file. If it has been told of the failure, that is now over.
    #[cfg(feature = "fs")]
    pub(crate) fn start_afresh(&mut self) {
        self.give_up_unsent();
        if matches!(self.report, Report::None) {
            self.failure = None;
        }
    }
}
