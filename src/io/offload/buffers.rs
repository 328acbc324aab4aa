//! Bytes on their way from a blocking read, or to a blocking write.

use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::ops::Range;

use super::Report;
use crate::io::ReadBuf;

/// What a read has fetched and no caller has been given yet.
#[derive(Default)]
pub(crate) struct Incoming {
    /// As long as the longest read so far, so that it is zeroed once.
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
    pub(crate) fn expect_fetch(&mut self) {
        self.end = Report::Due;
    }

    /// Reads up to `len` bytes. It blocks.
    pub(crate) fn fetch(&mut self, mut source: impl Read, len: usize) {
        if self.memory.len() < len {
            self.memory = vec![0; len];
        }
        self.end = loop {
            match source.read(&mut self.memory[..len]) {
                Ok(0) => break Report::Made(Ok(())),
                Ok(read) => {
                    self.unread = 0..read;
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
    pub(crate) fn is_empty(&self) -> bool {
        self.unread.is_empty() && matches!(self.end, Report::None)
    }

    pub(crate) fn forget(&mut self) {
        self.unread = 0..0;
        self.end = Report::None;
    }
}

/// What a write has accepted, and how the last such write went.
#[derive(Default)]
pub(crate) struct Outgoing {
    bytes: Vec<u8>,
    pub(crate) report: Report<()>,
}

impl Outgoing {
    /// The error of an earlier write, once.
    pub(crate) fn check(&mut self) -> io::Result<()> {
        self.report.take().unwrap_or(Ok(()))
    }

    /// Copies up to `limit` bytes for a [`send`](Self::send), and tells how many.
    pub(crate) fn accept(&mut self, slices: &[IoSlice<'_>], limit: usize) -> usize {
        self.bytes.clear();
        for slice in slices {
            let len: usize = slice.len().min(limit - self.bytes.len());
            self.bytes.extend_from_slice(&slice[..len]);
        }
        if !self.bytes.is_empty() {
            self.report = Report::Due;
        }
        self.bytes.len()
    }

    /// Writes all that was accepted. It blocks.
    pub(crate) fn send(&mut self, mut sink: impl Write) {
        self.report = Report::Made(sink.write_all(&self.bytes));
    }
}
