//! Lends uninitialized memory to a reader, and accounts for what comes back.
//!
//! A reader is safe code that gets `&mut ReadBuf`, so it can put another buffer in its place.
//! What it then reports says nothing of the memory that was lent, so [`lend`] checks for that.

use std::io;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::BufMut;
use bytes::buf::UninitSlice;

use crate::io::{AsyncRead, ReadBuf};

/// Reads into the empty `buf`. However this returns, `buf` still describes the same memory.
#[inline]
fn lend<R: AsyncRead + ?Sized>(
    reader: Pin<&mut R>,
    cx: &mut Context<'_>,
    buf: &mut ReadBuf<'_>,
) -> Poll<io::Result<usize>> {
    let lent: (*const u8, usize) = (buf.filled().as_ptr(), buf.capacity());
    let outcome: Poll<io::Result<()>> = reader.poll_read(cx, buf);
    assert!(
        lent == (buf.filled().as_ptr(), buf.capacity()),
        "`poll_read` replaced the `ReadBuf` that it was given to fill"
    );
    outcome.map_ok(|()| buf.filled().len())
}

/// Appends at most `limit` bytes to `buf`, and tells how many.
#[inline]
pub(super) fn read_at_most<R: AsyncRead + ?Sized>(
    reader: Pin<&mut R>,
    cx: &mut Context<'_>,
    buf: &mut ReadBuf<'_>,
    limit: usize,
) -> Poll<io::Result<usize>> {
    let mut part: ReadBuf<'_> = buf.take(limit);
    let read: usize = ready!(lend(reader, cx, &mut part))?;
    let initialized: usize = part.initialized().len();
    // SAFETY: `part` began where the filled bytes of `buf` end, and has this many initialized.
    unsafe { buf.assume_init(initialized) };
    buf.advance(read);
    Poll::Ready(Ok(read))
}

/// Reads into the next chunk of `target`, and advances it.
pub(super) fn read_into_chunk<R: AsyncRead + ?Sized, B: BufMut + ?Sized>(
    reader: Pin<&mut R>,
    cx: &mut Context<'_>,
    target: &mut B,
) -> Poll<io::Result<usize>> {
    // SAFETY: a `ReadBuf` never stores an uninitialized byte.
    let chunk: &mut [MaybeUninit<u8>] = unsafe { target.chunk_mut().as_uninit_slice_mut() };
    let read: usize = ready!(lend(reader, cx, &mut ReadBuf::uninit(chunk)))?;
    // SAFETY: the first `read` bytes of the chunk were filled.
    unsafe { target.advance_mut(read) };
    Poll::Ready(Ok(read))
}

/// A vector that remembers how much of its spare capacity is initialized, so that a reader
/// which must zero its memory does so once and not on every read.
#[derive(Debug)]
pub(super) struct Appender<'a> {
    bytes: Storage<'a>,
    /// This many bytes past the length are initialized.
    initialized: usize,
}

#[derive(Debug)]
enum Storage<'a> {
    Borrowed(&'a mut Vec<u8>),
    Owned(Vec<u8>),
}

impl Storage<'_> {
    #[inline]
    fn get(&mut self) -> &mut Vec<u8> {
        match self {
            Storage::Borrowed(bytes) => bytes,
            Storage::Owned(bytes) => bytes,
        }
    }
}

impl<'a> Appender<'a> {
    pub(super) fn borrowed(bytes: &'a mut Vec<u8>) -> Self {
        Self {
            bytes: Storage::Borrowed(bytes),
            initialized: 0,
        }
    }

    pub(super) fn owned(bytes: Vec<u8>) -> Self {
        Self {
            bytes: Storage::Owned(bytes),
            initialized: 0,
        }
    }

    /// The vector's length and capacity.
    #[inline]
    pub(super) fn size(&mut self) -> (usize, usize) {
        let bytes: &Vec<u8> = self.bytes.get();
        (bytes.len(), bytes.capacity())
    }

    /// Where the spare capacity begins.
    #[inline]
    pub(super) fn end(&mut self) -> *const u8 {
        self.bytes.get().as_ptr_range().end
    }

    /// The vector itself. Its spare capacity counts as uninitialized from here on.
    #[inline]
    pub(super) fn edit(&mut self) -> &mut Vec<u8> {
        self.initialized = 0;
        self.bytes.get()
    }

    /// Reads into the spare capacity, and tells by how much the vector grew.
    #[inline]
    pub(super) fn read_from<R: AsyncRead + ?Sized>(
        &mut self,
        reader: Pin<&mut R>,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<usize>> {
        let bytes: &mut Vec<u8> = self.bytes.get();
        let mut spare: ReadBuf<'_> = ReadBuf::uninit(bytes.spare_capacity_mut());
        // SAFETY: that is the field's invariant, and only `edit` lets anyone else at the vector.
        unsafe { spare.assume_init(self.initialized) };
        let outcome: Poll<io::Result<usize>> = lend(reader, cx, &mut spare);
        self.initialized = spare.initialized().len();
        let read: usize = ready!(outcome)?;
        self.initialized -= read;
        // SAFETY: the first `read` bytes of the spare capacity were filled.
        unsafe { bytes.set_len(bytes.len() + read) };
        Poll::Ready(Ok(read))
    }
}

// SAFETY: the chunk is exactly the unfilled memory, and advancing fills its start.
unsafe impl BufMut for ReadBuf<'_> {
    fn remaining_mut(&self) -> usize {
        self.remaining()
    }

    fn chunk_mut(&mut self) -> &mut UninitSlice {
        // SAFETY: the pointer and the length are those of a slice that is borrowed for as long. An
        // `UninitSlice` does not let safe code store an uninitialized byte.
        unsafe {
            let room = self.unfilled_mut();
            UninitSlice::from_raw_parts_mut(room.as_mut_ptr().cast(), room.len())
        }
    }

    unsafe fn advance_mut(&mut self, cnt: usize) {
        assert!(
            cnt <= self.remaining(),
            "cannot advance past the end of a `ReadBuf`"
        );
        // SAFETY: the caller has initialized `cnt` bytes of the chunk.
        unsafe { self.assume_init(cnt) };
        self.advance(cnt);
    }
}
