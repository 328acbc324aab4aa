//! The methods of every writer.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Buf;

use super::call::{Call, Operation, call, write_some};
use crate::io::AsyncWrite;

/// The most chunks of a `Buf` that go into one vectored write.
const MAX_SLICES: usize = 64;

macro_rules! write_numbers {
    ($($name:ident: $number:ty, $encode:ident, $kind:literal;)*) => {$(
        #[doc = concat!("Writes ", $kind, " `", stringify!($number), "`.")]
        ///
        /// It fails and cancels like [`write_all`](Self::write_all).
        #[track_caller]
    fn $name(&mut self, n: $number) -> Call<'_, Self, WriteAll<[u8; size_of::<$number>()]>>
        where
            Self: Unpin,
        {
            call(self, WriteAll { bytes: n.$encode(), done: 0 })
                .writes(stringify!($name), size_of::<$number>() > 1)
        }
    )*};
}

/// Methods for every [`AsyncWrite`]. Those that write more than once retry after `Interrupted`.
///
/// ```
/// use gmp::io::AsyncWriteExt;
///
/// # gmp::block_on(async {
/// let mut packet = Vec::new();
/// packet.write_u16(2).await?;
/// packet.write_all(b"hi").await?;
/// assert_eq!(packet, b"\x00\x02hi");
/// # std::io::Result::Ok(()) }).unwrap();
/// ```
pub trait AsyncWriteExt: AsyncWrite {
    /// Writes a prefix of `src` and tells its length. Cancel safe.
    #[track_caller]
    fn write<'a>(&'a mut self, src: &'a [u8]) -> Call<'a, Self, Write<'a>>
    where
        Self: Unpin,
    {
        call(self, Write(src)).writes("write", false)
    }

    /// Writes a prefix of the concatenation of `bufs` and tells its length. Cancel safe.
    #[track_caller]
    fn write_vectored<'a, 'b>(
        &'a mut self,
        bufs: &'a [IoSlice<'b>],
    ) -> Call<'a, Self, WriteVectored<'a, 'b>>
    where
        Self: Unpin,
    {
        call(self, WriteVectored(bufs)).writes("write_vectored", false)
    }

    /// Writes a prefix of `src`, advances past it, and tells its length. Cancel safe.
    #[track_caller]
    fn write_buf<'a, B>(&'a mut self, src: &'a mut B) -> Call<'a, Self, WriteBuf<'a, B>>
    where
        Self: Sized + Unpin,
        B: Buf,
    {
        call(self, WriteBuf(src)).writes("write_buf", false)
    }

    /// Writes all of `src`. It fails with `WriteZero` if the writer stops taking bytes.
    ///
    /// After an error or a cancellation, there is no telling how much was written.
    #[track_caller]
    fn write_all<'a>(&'a mut self, src: &'a [u8]) -> Call<'a, Self, WriteAll<&'a [u8]>>
    where
        Self: Unpin,
    {
        call(
            self,
            WriteAll {
                bytes: src,
                done: 0,
            },
        )
        .writes("write_all", src.len() > 1)
    }

    /// Like [`write_all`](Self::write_all), but cancel safe: `src` always holds what is left.
    #[track_caller]
    fn write_all_buf<'a, B>(&'a mut self, src: &'a mut B) -> Call<'a, Self, WriteAllBuf<'a, B>>
    where
        Self: Sized + Unpin,
        B: Buf,
    {
        call(self, WriteAllBuf(WriteBuf(src))).writes("write_all_buf", false)
    }

    /// Waits until all that was written has reached its destination. Cancel safe.
    fn flush(&mut self) -> Call<'_, Self, Flush>
    where
        Self: Unpin,
    {
        call(self, Flush)
    }

    /// Flushes, and then tells the other side that nothing more will come.
    fn shutdown(&mut self) -> Call<'_, Self, Shutdown>
    where
        Self: Unpin,
    {
        call(self, Shutdown)
    }

    write_numbers! {
        write_u8: u8, to_be_bytes, "a";
        write_i8: i8, to_be_bytes, "an";
        write_u16: u16, to_be_bytes, "a big-endian";
        write_u16_le: u16, to_le_bytes, "a little-endian";
        write_i16: i16, to_be_bytes, "a big-endian";
        write_i16_le: i16, to_le_bytes, "a little-endian";
        write_u32: u32, to_be_bytes, "a big-endian";
        write_u32_le: u32, to_le_bytes, "a little-endian";
        write_i32: i32, to_be_bytes, "a big-endian";
        write_i32_le: i32, to_le_bytes, "a little-endian";
        write_u64: u64, to_be_bytes, "a big-endian";
        write_u64_le: u64, to_le_bytes, "a little-endian";
        write_i64: i64, to_be_bytes, "a big-endian";
        write_i64_le: i64, to_le_bytes, "a little-endian";
        write_u128: u128, to_be_bytes, "a big-endian";
        write_u128_le: u128, to_le_bytes, "a little-endian";
        write_i128: i128, to_be_bytes, "a big-endian";
        write_i128_le: i128, to_le_bytes, "a little-endian";
        write_f32: f32, to_be_bytes, "a big-endian";
        write_f32_le: f32, to_le_bytes, "a little-endian";
        write_f64: f64, to_be_bytes, "a big-endian";
        write_f64_le: f64, to_le_bytes, "a little-endian";
    }
}

impl<W: AsyncWrite + ?Sized> AsyncWriteExt for W {}

#[derive(Debug)]
pub struct Write<'a>(&'a [u8]);

impl<W: AsyncWrite + ?Sized> Operation<W> for Write<'_> {
    type Output = usize;

    fn poll(&mut self, writer: Pin<&mut W>, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        writer.poll_write(cx, self.0)
    }
}

#[derive(Debug)]
pub struct WriteVectored<'a, 'b>(&'a [IoSlice<'b>]);

impl<W: AsyncWrite + ?Sized> Operation<W> for WriteVectored<'_, '_> {
    type Output = usize;

    fn poll(&mut self, writer: Pin<&mut W>, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        writer.poll_write_vectored(cx, self.0)
    }
}

#[derive(Debug)]
pub struct WriteBuf<'a, B>(&'a mut B);

impl<W: AsyncWrite + ?Sized, B: Buf> Operation<W> for WriteBuf<'_, B> {
    type Output = usize;

    fn poll(&mut self, writer: Pin<&mut W>, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        if !self.0.has_remaining() {
            return Poll::Ready(Ok(0));
        }
        let written: usize = if writer.is_write_vectored() {
            let mut slices: [IoSlice<'_>; MAX_SLICES] = [IoSlice::new(&[]); MAX_SLICES];
            let count: usize = self.0.chunks_vectored(&mut slices);
            ready!(writer.poll_write_vectored(cx, &slices[..count]))?
        } else {
            ready!(writer.poll_write(cx, self.0.chunk()))?
        };
        self.0.advance(written);
        Poll::Ready(Ok(written))
    }
}

#[derive(Debug)]
pub struct WriteAll<T> {
    bytes: T,
    done: usize,
}

impl<W: AsyncWrite + ?Sized, T: AsRef<[u8]>> Operation<W> for WriteAll<T> {
    type Output = ();

    #[inline]
    fn poll(&mut self, mut writer: Pin<&mut W>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while let rest @ [_, ..] = &self.bytes.as_ref()[self.done..] {
            self.done += ready!(write_some(|| writer.as_mut().poll_write(cx, rest)))?;
        }
        Poll::Ready(Ok(()))
    }

    fn moved(&mut self) -> usize {
        self.done
    }
}

#[derive(Debug)]
pub struct WriteAllBuf<'a, B>(WriteBuf<'a, B>);

impl<W: AsyncWrite + ?Sized, B: Buf> Operation<W> for WriteAllBuf<'_, B> {
    type Output = ();

    fn poll(&mut self, mut writer: Pin<&mut W>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let once: &mut WriteBuf<'_, B> = &mut self.0;
        while once.0.has_remaining() {
            ready!(write_some(|| once.poll(writer.as_mut(), cx)))?;
        }
        Poll::Ready(Ok(()))
    }
}

#[derive(Debug)]
pub struct Flush;

impl<W: AsyncWrite + ?Sized> Operation<W> for Flush {
    type Output = ();

    fn poll(&mut self, writer: Pin<&mut W>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        writer.poll_flush(cx)
    }
}

#[derive(Debug)]
pub struct Shutdown;

impl<W: AsyncWrite + ?Sized> Operation<W> for Shutdown {
    type Output = ();

    fn poll(&mut self, writer: Pin<&mut W>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        writer.poll_shutdown(cx)
    }
}
