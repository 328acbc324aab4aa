//! The methods of every stream that can seek.

use std::io::{self, SeekFrom};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::call::{Call, Operation, call};
use crate::io::AsyncSeek;

/// Methods for every [`AsyncSeek`]. A seek that is cancelled may still take place.
///
/// ```
/// use gmp::io::{AsyncSeekExt, SeekFrom};
///
/// # gmp::block_on(async {
/// let mut cursor = std::io::Cursor::new(b"abcdef");
/// assert_eq!(cursor.seek(SeekFrom::End(-2)).await?, 4);
/// # std::io::Result::Ok(()) }).unwrap();
/// ```
pub trait AsyncSeekExt: AsyncSeek {
    /// Moves to `pos`, and tells the new offset from the start.
    fn seek(&mut self, pos: SeekFrom) -> Call<'_, Self, Seek>
    where
        Self: Unpin,
    {
        call(self, Seek { unsent: Some(pos) })
    }

    /// Moves to the start.
    fn rewind(&mut self) -> Call<'_, Self, Seek>
    where
        Self: Unpin,
    {
        self.seek(SeekFrom::Start(0))
    }

    /// Tells the offset from the start.
    fn stream_position(&mut self) -> Call<'_, Self, Seek>
    where
        Self: Unpin,
    {
        self.seek(SeekFrom::Current(0))
    }
}

impl<S: AsyncSeek + ?Sized> AsyncSeekExt for S {}

/// A whole seek: wait for what is under way, start, and wait again.
#[derive(Debug)]
pub struct Seek {
    pub(super) unsent: Option<SeekFrom>,
}

impl<S: AsyncSeek + ?Sized> Operation<S> for Seek {
    type Output = u64;

    fn poll(&mut self, mut stream: Pin<&mut S>, cx: &mut Context<'_>) -> Poll<io::Result<u64>> {
        loop {
            let position: u64 = ready!(stream.as_mut().poll_complete(cx))?;
            match self.unsent.take() {
                Some(target) => stream.as_mut().start_seek(target)?,
                None => return Poll::Ready(Ok(position)),
            }
        }
    }
}
