//! The methods of every reader.

use std::io::{self, ErrorKind};
use std::mem::{self, MaybeUninit};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::BufMut;

use super::call::{Call, Operation, call, uninterrupted};
use super::uninit::{self, Appender};
use super::{Chain, DEFAULT_CAPACITY, Take, text};
use crate::io::direct::{self, Moved};
use crate::io::{AsyncRead, ReadBuf};

macro_rules! read_numbers {
    ($($name:ident: $number:ty, $decode:ident, $kind:literal;)*) => {$(
        #[doc = concat!("Reads ", $kind, " `", stringify!($number), "`.")]
        ///
        /// It fails and cancels like [`read_exact`](Self::read_exact), so only a number of one
        /// byte is cancel safe.
        #[track_caller]
    fn $name(&mut self) -> Call<'_, Self, ReadNumber<$number, { size_of::<$number>() }>>
        where
            Self: Unpin,
        {
            call(self, ReadNumber { bytes: [0; size_of::<$number>()], done: 0, decode: <$number>::$decode })
                .reads(stringify!($name), size_of::<$number>() > 1)
        }
    )*};
}

/// Methods for every [`AsyncRead`]. Those that read more than once retry after `Interrupted`.
///
/// ```
/// use gmp::io::AsyncReadExt;
///
/// # gmp::block_on(async {
/// let mut packet: &[u8] = b"\x00\x02hi there";
/// let len = packet.read_u16().await?;
/// let mut body = String::new();
/// packet.take(len.into()).read_to_string(&mut body).await?;
/// assert_eq!(body, "hi");
/// # std::io::Result::Ok(()) }).unwrap();
/// ```
pub trait AsyncReadExt: AsyncRead {
    /// Reads some bytes into `buf` and tells how many. Cancel safe.
    ///
    /// Zero means the end of the stream, or an empty `buf`.
    fn read<'a>(&'a mut self, buf: &'a mut [u8]) -> Call<'a, Self, Read<'a>>
    where
        Self: Unpin,
    {
        call(self, Read(buf))
    }

    /// Like [`read`](Self::read), but appends to `buf` without zeroing it first. Cancel safe.
    fn read_buf<'a, B>(&'a mut self, buf: &'a mut B) -> Call<'a, Self, ReadChunk<'a, B>>
    where
        Self: Unpin,
        B: BufMut + ?Sized,
    {
        call(self, ReadChunk(buf))
    }

    /// Fills all of `buf` and tells its length, or fails with `UnexpectedEof`.
    ///
    /// After an error or a cancellation, there is no telling how much was read.
    #[track_caller]
    fn read_exact<'a>(&'a mut self, buf: &'a mut [u8]) -> Call<'a, Self, ReadExact<'a>>
    where
        Self: Unpin,
    {
        let can_tear = buf.len() > 1;
        call(self, ReadExact { buf, done: 0 }).reads("read_exact", can_tear)
    }

    /// Appends the rest of the stream to `buf`, and tells how long that was.
    ///
    /// After an error or a cancellation, `buf` keeps what was read.
    fn read_to_end<'a>(&'a mut self, buf: &'a mut Vec<u8>) -> Call<'a, Self, ReadToEnd<'a>>
    where
        Self: Unpin,
    {
        call(self, ReadToEnd::new(Appender::borrowed(buf)))
    }

    /// Appends the rest of the stream to `dst`, and tells how many bytes that was.
    ///
    /// Bytes that are not UTF-8 are `InvalidData`. After an error or a cancellation, `dst` is as
    /// it was and what was read is lost.
    #[track_caller]
    fn read_to_string<'a>(&'a mut self, dst: &'a mut String) -> Call<'a, Self, ReadToString<'a>>
    where
        Self: Unpin,
    {
        let bytes: ReadToEnd<'a> = ReadToEnd::new(Appender::owned(text::scratch_for(dst)));
        call(self, ReadToString { bytes, text: dst }).reads("read_to_string", true)
    }

    /// A reader that goes on with `next` when this one ends.
    fn chain<R>(self, next: R) -> Chain<Self, R>
    where
        Self: Sized,
        R: AsyncRead,
    {
        Chain::new(self, next)
    }

    /// A reader that ends after `limit` bytes of this one.
    fn take(self, limit: u64) -> Take<Self>
    where
        Self: Sized,
    {
        Take::new(self, limit)
    }

    read_numbers! {
        read_u8: u8, from_be_bytes, "a";
        read_i8: i8, from_be_bytes, "an";
        read_u16: u16, from_be_bytes, "a big-endian";
        read_u16_le: u16, from_le_bytes, "a little-endian";
        read_i16: i16, from_be_bytes, "a big-endian";
        read_i16_le: i16, from_le_bytes, "a little-endian";
        read_u32: u32, from_be_bytes, "a big-endian";
        read_u32_le: u32, from_le_bytes, "a little-endian";
        read_i32: i32, from_be_bytes, "a big-endian";
        read_i32_le: i32, from_le_bytes, "a little-endian";
        read_u64: u64, from_be_bytes, "a big-endian";
        read_u64_le: u64, from_le_bytes, "a little-endian";
        read_i64: i64, from_be_bytes, "a big-endian";
        read_i64_le: i64, from_le_bytes, "a little-endian";
        read_u128: u128, from_be_bytes, "a big-endian";
        read_u128_le: u128, from_le_bytes, "a little-endian";
        read_i128: i128, from_be_bytes, "a big-endian";
        read_i128_le: i128, from_le_bytes, "a little-endian";
        read_f32: f32, from_be_bytes, "a big-endian";
        read_f32_le: f32, from_le_bytes, "a little-endian";
        read_f64: f64, from_be_bytes, "a big-endian";
        read_f64_le: f64, from_le_bytes, "a little-endian";
    }
}

impl<R: AsyncRead + ?Sized> AsyncReadExt for R {}

#[derive(Debug)]
pub struct Read<'a>(&'a mut [u8]);

impl<R: AsyncRead + ?Sized> Operation<R> for Read<'_> {
    type Output = usize;

    #[inline]
    fn poll(&mut self, reader: Pin<&mut R>, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        let mut buf: ReadBuf<'_> = ReadBuf::new(self.0);
        reader
            .poll_read(cx, &mut buf)
            .map_ok(|()| buf.filled().len())
    }
}

#[derive(Debug)]
pub struct ReadChunk<'a, B: ?Sized>(&'a mut B);

impl<R: AsyncRead + ?Sized, B: BufMut + ?Sized> Operation<R> for ReadChunk<'_, B> {
    type Output = usize;

    fn poll(&mut self, reader: Pin<&mut R>, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        if self.0.has_remaining_mut() {
            uninit::read_into_chunk(reader, cx, self.0)
        } else {
            Poll::Ready(Ok(0))
        }
    }
}

/// Fills `buf`, of which `done` bytes are filled already.
#[inline]
fn poll_fill<R: AsyncRead + ?Sized>(
    mut reader: Pin<&mut R>,
    cx: &mut Context<'_>,
    buf: &mut [u8],
    done: &mut usize,
) -> Poll<io::Result<usize>> {
    while *done < buf.len() {
        let mut rest: Read<'_> = Read(&mut buf[*done..]);
        match ready!(uninterrupted(|| rest.poll(reader.as_mut(), cx)))? {
            0 => return Poll::Ready(Err(io::Error::new(ErrorKind::UnexpectedEof, "early eof"))),
            read => *done += read,
        }
    }
    Poll::Ready(Ok(buf.len()))
}

#[derive(Debug)]
pub struct ReadExact<'a> {
    buf: &'a mut [u8],
    done: usize,
}

impl<R: AsyncRead + ?Sized> Operation<R> for ReadExact<'_> {
    type Output = usize;

    #[inline]
    fn poll(&mut self, reader: Pin<&mut R>, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        poll_fill(reader, cx, self.buf, &mut self.done)
    }

    fn moved(&mut self) -> usize {
        self.done
    }
}

#[derive(Debug)]
pub struct ReadNumber<T, const SIZE: usize> {
    bytes: [u8; SIZE],
    done: usize,
    decode: fn([u8; SIZE]) -> T,
}

impl<R: AsyncRead + ?Sized, T, const SIZE: usize> Operation<R> for ReadNumber<T, SIZE> {
    type Output = T;

    #[inline]
    fn poll(&mut self, reader: Pin<&mut R>, cx: &mut Context<'_>) -> Poll<io::Result<T>> {
        poll_fill(reader, cx, &mut self.bytes, &mut self.done).map_ok(|_| (self.decode)(self.bytes))
    }

    fn moved(&mut self) -> usize {
        self.done
    }
}

/// `read_to_end` never offers a reader less room than this.
const MIN_ROOM: usize = 32;

#[derive(Debug)]
pub struct ReadToEnd<'a> {
    bytes: Appender<'a>,
    first_len: usize,
    first_capacity: usize,
    /// Each read is a system call.
    is_direct: bool,
}

impl<'a> ReadToEnd<'a> {
    fn new(mut bytes: Appender<'a>) -> Self {
        let (first_len, first_capacity): (usize, usize) = bytes.size();
        Self {
            bytes,
            first_len,
            first_capacity,
            is_direct: false,
        }
    }

    fn read_once<R: AsyncRead + ?Sized>(
        &mut self,
        reader: Pin<&mut R>,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<usize>> {
        let (len, capacity): (usize, usize) = self.bytes.size();
        if self.is_direct && capacity < DEFAULT_CAPACITY {
            // Doubling would take eight calls to get there, and reserving would leave a short
            // stream with a large vector.
            return self.read_through_stack::<_, DEFAULT_CAPACITY>(reader, cx);
        }
        if capacity - len < MIN_ROOM {
            // The caller may have reserved just enough. Don't double that only to find the end.
            if capacity == self.first_capacity && capacity >= MIN_ROOM {
                return self.read_through_stack::<_, MIN_ROOM>(reader, cx);
            }
            self.bytes.edit().try_reserve(MIN_ROOM)?;
        }
        let (read, moved) = direct::watch(self.bytes.end(), || self.bytes.read_from(reader, cx));
        self.is_direct = moved == Moved::Directly;
        read
    }

    /// Not inlined, or every read would set this much stack aside.
    #[inline(never)]
    fn read_through_stack<R: AsyncRead + ?Sized, const ROOM: usize>(
        &mut self,
        reader: Pin<&mut R>,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<usize>> {
        let mut memory = [MaybeUninit::uninit(); ROOM];
        let mut room = ReadBuf::uninit(&mut memory);
        ready!(reader.poll_read(cx, &mut room))?;
        self.bytes.edit().extend_from_slice(room.filled());
        Poll::Ready(Ok(room.filled().len()))
    }
}

impl<R: AsyncRead + ?Sized> Operation<R> for ReadToEnd<'_> {
    type Output = usize;

    fn poll(&mut self, mut reader: Pin<&mut R>, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        while ready!(uninterrupted(|| self.read_once(reader.as_mut(), cx)))? > 0 {}
        Poll::Ready(Ok(self.bytes.size().0 - self.first_len))
    }
}

#[derive(Debug)]
pub struct ReadToString<'a> {
    bytes: ReadToEnd<'a>,
    text: &'a mut String,
}

impl<R: AsyncRead + ?Sized> Operation<R> for ReadToString<'_> {
    type Output = usize;

    fn poll(&mut self, reader: Pin<&mut R>, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        ready!(self.bytes.poll(reader, cx))?;
        Poll::Ready(text::append(self.text, mem::take(self.bytes.bytes.edit())))
    }

    fn moved(&mut self) -> usize {
        self.bytes.bytes.size().0
    }
}
