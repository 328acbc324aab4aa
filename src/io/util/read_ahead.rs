//! The buffer of a copy, which goes on reading while the writer takes nothing.
//!
//! The writer's peer may read only once the reader's peer has got rid of its bytes. With a buffer
//! that is refilled only when it is empty, those two would wait for each other.
//!
//! While reads fill the buffer and neither stream waits for its peer, it grows, to save system
//! calls. Once one waits, the large buffer goes back as soon as it is empty.
//!
//! The budget stops a copy with a large buffer only while that is empty. Or a cancellation would
//! lose bytes even into a writer that is never full, where tokio loses none.

use std::ops::Range;
use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::{io, mem};

use super::DEFAULT_CAPACITY;
use super::call::uninterrupted;
use crate::coop;
use crate::io::direct::{self, Moved};
use crate::io::{AsyncRead, ReadBuf};

const GROWTH: usize = 4;

/// Beyond this, larger calls save next to nothing, and the buffer outgrows a core's cache.
const LARGEST: usize = 256 * 1024;

/// The most that all large buffers of the process take. A copy whose writer stalls has to keep its
/// unwritten bytes, and a server may have thousands of those.
const ALL_LARGE: usize = 32 * 1024 * 1024;

static LARGE_IN_USE: AtomicUsize = AtomicUsize::new(0);

struct Large(Box<[u8]>);

impl Large {
    fn new(size: usize) -> Option<Large> {
        let add = |in_use: usize| Some(in_use + size).filter(|sum| *sum <= ALL_LARGE);
        LARGE_IN_USE.fetch_update(Relaxed, Relaxed, add).ok()?;
        Some(Large(vec![0; size].into()))
    }
}

impl Drop for Large {
    fn drop(&mut self) {
        LARGE_IN_USE.fetch_sub(self.0.len(), Relaxed);
    }
}

/// The next bytes to write.
pub(super) struct Window<'a> {
    /// None means the end.
    pub(super) bytes: &'a [u8],
    /// The budget must not refuse their write.
    pub(super) is_on_credit: bool,
}

/// What a copy writes from.
pub(super) trait Feed {
    fn poll_window(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Window<'_>>>;

    /// How the write of that window has gone.
    fn note_write(&mut self, written: Poll<usize>, moved: Moved);
}

pub(super) struct ReadAhead<'a, R: ?Sized> {
    pub(super) stream: &'a mut R,
    small: Box<[u8]>,
    /// Stands in for `small` while it is there.
    large: Option<Large>,
    may_grow: bool,
    /// The part of the buffer that has been read and not consumed.
    window: Range<usize>,
    ended: bool,
    reader_is_direct: bool,
    writer_is_direct: bool,
    /// It has sent bytes of its own, such as a header, so a direct write is only part of a frame.
    writer_adds_bytes: bool,
    /// The writer has waited for its peer since the buffer was last empty.
    writer_has_waited: bool,
    /// The bytes read since either stream last waited for its peer.
    burst: usize,
    /// Those of the burst before, until the next read. The next burst is likely to be as long.
    last_burst: usize,
    /// How many reads have completed or failed.
    pub(super) reads: u64,
}

impl<'a, R: AsyncRead + Unpin + ?Sized> ReadAhead<'a, R> {
    /// A `size` that the caller has chosen holds.
    pub(super) fn new(stream: &'a mut R, size: Option<usize>) -> Self {
        ReadAhead {
            stream,
            small: vec![0; size.unwrap_or(DEFAULT_CAPACITY)].into(),
            large: None,
            may_grow: size.is_none(),
            window: 0..0,
            ended: false,
            reader_is_direct: false,
            writer_is_direct: false,
            writer_adds_bytes: false,
            writer_has_waited: false,
            burst: 0,
            last_burst: 0,
            reads: 0,
        }
    }

    fn bytes(&self) -> &[u8] {
        self.large.as_ref().map_or(&self.small, |large| &large.0)
    }

    /// Adds what the stream has to the bytes that are waiting, if any are.
    pub(super) fn extend(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        if !self.window.is_empty() && self.window.end < self.bytes().len() {
            let _may_be_pending = self.poll_append(cx)?;
        }
        Ok(())
    }

    #[inline]
    fn poll_append(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.ended {
            return Poll::Ready(Ok(()));
        }
        let bytes = (self.large.as_mut()).map_or(&mut self.small, |large| &mut large.0);
        let room = &mut bytes[self.window.end..];
        let (start, mut room) = (room.as_ptr(), ReadBuf::new(room));
        let read = || uninterrupted(|| Pin::new(&mut *self.stream).poll_read(cx, &mut room));
        let (answer, moved) = direct::watch(start, read);
        let read = room.filled().len();
        if answer.is_pending() && self.window.is_empty() && waits_for_peer(moved) {
            (self.large, self.last_burst) = (None, mem::take(&mut self.burst));
        }
        let answer = ready!(answer);
        self.reads += 1;
        answer?;
        self.window.end += read;
        self.burst = self.burst.saturating_add(read);
        (self.ended, self.reader_is_direct) = (read == 0, moved == Moved::Directly);
        Poll::Ready(Ok(()))
    }

    /// Picks the buffer for the next read, once all of the last one is written.
    #[inline]
    fn start_over(&mut self) {
        if self.large.is_some() {
            // A poll then takes no longer than with the small buffer.
            coop::spend(self.window.end / DEFAULT_CAPACITY);
        }
        let size = self.bytes().len();
        let wanted = match mem::take(&mut self.last_burst) {
            _ if self.window.end == size => size.saturating_mul(GROWTH),
            // With room to spare, since a short read saves the one that would find nothing.
            burst if burst > size => burst.saturating_mul(2),
            _ => size,
        };
        let wanted = wanted.min(LARGEST);
        let pays = self.reader_is_direct || self.writer_is_direct;
        if self.writer_has_waited {
            (self.large, self.burst) = (None, 0);
        } else if pays && self.may_grow && wanted > size {
            self.large = Large::new(wanted).or(self.large.take());
        }
        (self.window, self.writer_has_waited) = (0..0, false);
    }
}

/// Is that why a stream has answered `Pending`? A file has no peer, and the budget is no wait.
fn waits_for_peer(moved: Moved) -> bool {
    moved != Moved::Directly && coop::has_budget_remaining()
}

impl<R: AsyncRead + Unpin + ?Sized> Feed for ReadAhead<'_, R> {
    #[inline]
    fn poll_window(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<Window<'_>>> {
        if self.window.is_empty() {
            self.start_over();
            if self.large.is_some() {
                // A reader in memory does not ask the budget, and the writer is not refused.
                drop(ready!(coop::poll_proceed(cx)));
            }
            ready!(self.poll_append(cx))?;
        }
        let window = &self.bytes()[self.window.clone()];
        Poll::Ready(Ok(Window {
            bytes: match self.writer_is_direct {
                true => window,
                false => &window[..window.len().min(self.small.len())],
            },
            is_on_credit: self.large.is_some(),
        }))
    }

    fn note_write(&mut self, written: Poll<usize>, moved: Moved) {
        self.writer_adds_bytes |= moved == Moved::OtherBytes;
        match written {
            Poll::Ready(written) => {
                self.window.start += written;
                self.writer_is_direct = moved == Moved::Directly && !self.writer_adds_bytes;
            }
            Poll::Pending => self.writer_has_waited |= waits_for_peer(moved),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::task::Waker;

    use super::*;

    /// A socket with so many bytes to give.
    struct Socket(usize);

    impl AsyncRead for Socket {
        fn poll_read(
            mut self: Pin<&mut Self>,
            _: &mut Context<'_>,
            buf: &mut ReadBuf<'_>,
        ) -> Poll<io::Result<()>> {
            let count = self.0.min(buf.remaining());
            if count == 0 {
                return Poll::Pending;
            }
            direct::note(buf.filled().as_ptr());
            self.0 -= count;
            buf.advance(count);
            Poll::Ready(Ok(()))
        }
    }

    /// Writes one window, and tells its length.
    fn step(copy: &mut ReadAhead<'_, Socket>) -> Option<usize> {
        let Poll::Ready(window) = copy.poll_window(&mut Context::from_waker(Waker::noop())) else {
            return None;
        };
        let length = window.unwrap().bytes.len();
        copy.note_write(Poll::Ready(length), Moved::Directly);
        Some(length)
    }

    /// One test, since the count is the process's.
    #[test]
    fn large_buffers_go_back_when_a_stream_waits_and_are_bounded_in_all() {
        let mut socket = Socket(1 << 20);
        let mut copy = ReadAhead::new(&mut socket, None);
        let kibibytes: Vec<_> = std::iter::from_fn(|| Some(step(&mut copy)? >> 10)).collect();
        assert_eq!(kibibytes, [8, 32, 128, 256, 256, 256, 88]);
        assert_eq!(LARGE_IN_USE.load(Relaxed), 0, "the reader is quiet");

        copy.stream.0 = usize::MAX;
        assert_eq!(step(&mut copy), Some(LARGEST));
        copy.note_write(Poll::Pending, Moved::Nothing);
        assert_eq!(step(&mut copy), Some(DEFAULT_CAPACITY));
        assert_eq!(LARGE_IN_USE.load(Relaxed), 0, "the writer is slow");

        let mut sockets: Vec<_> = (0..200).map(|_| Socket(usize::MAX)).collect();
        let mut copies: Vec<_> = (sockets.iter_mut().map(|it| ReadAhead::new(it, None))).collect();
        for copy in &mut copies {
            (0..5).for_each(|_| assert!(step(copy).is_some()));
        }
        let held = copies.iter().flat_map(|it| &it.large).map(|it| it.0.len());
        assert!((ALL_LARGE / 2..=ALL_LARGE).contains(&held.sum()));
    }
}
