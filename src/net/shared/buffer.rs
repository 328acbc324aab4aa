//! The calls that move bytes, and the buffers that they fill without zeroing them first.

use std::io::{self, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;

use socket2::{SockAddr, Socket};

use super::Address;
use crate::io::ReadBuf;
use crate::sched::push_held_writes;
use crate::sys::net::{MOST_SLICES, SEND_FLAGS};

/// Somewhere to receive bytes.
pub(in crate::net) trait Buffer {
    /// # Safety
    ///
    /// Only initialised bytes may be written to the result.
    unsafe fn room(&mut self) -> &mut [MaybeUninit<u8>];

    /// # Safety
    ///
    /// The first `count` bytes of the room have been written.
    unsafe fn commit(&mut self, count: usize);
}

impl Buffer for [u8] {
    #[inline]
    unsafe fn room(&mut self) -> &mut [MaybeUninit<u8>] {
        // SAFETY: the layouts are the same, and the caller leaves the bytes initialised.
        unsafe { &mut *(std::ptr::from_mut(self) as *mut [MaybeUninit<u8>]) }
    }

    #[inline]
    unsafe fn commit(&mut self, _count: usize) {}
}

impl Buffer for ReadBuf<'_> {
    #[inline]
    unsafe fn room(&mut self) -> &mut [MaybeUninit<u8>] {
        // SAFETY: the caller's promise.
        unsafe { self.unfilled_mut() }
    }

    #[inline]
    unsafe fn commit(&mut self, count: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.assume_init(count) };
        self.advance(count);
    }
}

/// The next chunk of a `BufMut`.
#[cfg(feature = "io-util")]
pub(in crate::net) struct Chunk<'a, B>(pub(in crate::net) &'a mut B);

#[cfg(feature = "io-util")]
impl<B: bytes::BufMut> Buffer for Chunk<'_, B> {
    unsafe fn room(&mut self) -> &mut [MaybeUninit<u8>] {
        // SAFETY: the caller's promise.
        unsafe { self.0.chunk_mut().as_uninit_slice_mut() }
    }

    unsafe fn commit(&mut self, count: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.0.advance_mut(count) }
    }
}

/// # Safety
///
/// `call` writes only initialised bytes, and at least as many as it returns, from the start.
#[inline]
unsafe fn fill<B: Buffer + ?Sized, R>(
    buffer: &mut B,
    call: impl FnOnce(&mut [MaybeUninit<u8>]) -> io::Result<(usize, R)>,
) -> io::Result<(usize, R)> {
    // SAFETY: the caller's promise.
    unsafe {
        let (count, extra): (usize, R) = call(buffer.room())?;
        buffer.commit(count);
        Ok((count, extra))
    }
}

/// What a stream of bytes runs over: a socket or a pipe.
pub(in crate::net) trait Transport {
    fn receive<B: Buffer + ?Sized>(&self, buffer: &mut B) -> io::Result<usize>;
    fn receive_vectored(&self, buffers: &mut [IoSliceMut<'_>]) -> io::Result<usize>;
    fn transmit(&self, bytes: &[u8]) -> io::Result<usize>;
    /// Looks at no more than [`MOST_SLICES`] of them.
    fn transmit_vectored(&self, slices: &[IoSlice<'_>]) -> io::Result<usize>;
}

impl Transport for Socket {
    #[inline]
    fn receive<B: Buffer + ?Sized>(&self, buffer: &mut B) -> io::Result<usize> {
        push_held_writes();
        // SAFETY: `socket2` promises this of `recv`.
        unsafe { fill(buffer, |room| Ok((self.recv(room)?, ()))) }.map(|(count, ())| count)
    }

    fn receive_vectored(&self, buffers: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        push_held_writes();
        let count: usize = buffers.len().min(MOST_SLICES);
        Read::read_vectored(&mut &*self, &mut buffers[..count])
    }

    #[inline]
    fn transmit(&self, bytes: &[u8]) -> io::Result<usize> {
        self.send_with_flags(bytes, SEND_FLAGS)
    }

    #[inline]
    fn transmit_vectored(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        // The kernel has less to copy in for a `send` than for a `sendmsg`.
        if let [only] = slices {
            return self.transmit(only);
        }
        let slices = &slices[..slices.len().min(MOST_SLICES)];
        match join(slices, &mut [0; MOST_JOINED]) {
            Some(joined) => self.transmit(joined),
            None => self.send_vectored_with_flags(slices, SEND_FLAGS),
        }
    }
}

/// Slices of up to this many bytes in all, such as a header and a short body, are cheaper to copy
/// together than to describe to the kernel.
const MOST_JOINED: usize = 512;

/// The bytes of `slices` in one piece, if they fit in `room`.
#[inline]
fn join<'a>(slices: &[IoSlice<'_>], room: &'a mut [u8]) -> Option<&'a [u8]> {
    let mut length = 0;
    for slice in slices {
        (room[length..].get_mut(..slice.len())?).copy_from_slice(slice);
        length += slice.len();
    }
    Some(&room[..length])
}

#[cfg(unix)]
impl Transport for std::fs::File {
    fn receive<B: Buffer + ?Sized>(&self, buffer: &mut B) -> io::Result<usize> {
        use std::os::fd::AsFd;
        push_held_writes();
        // SAFETY: `read` promises this.
        unsafe {
            fill(buffer, |room| {
                Ok((crate::sys::net::fd::read(self.as_fd(), room)?, ()))
            })
        }
        .map(|(count, ())| count)
    }

    fn receive_vectored(&self, buffers: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        push_held_writes();
        Read::read_vectored(&mut &*self, buffers)
    }

    fn transmit(&self, bytes: &[u8]) -> io::Result<usize> {
        io::Write::write(&mut &*self, bytes)
    }

    fn transmit_vectored(&self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        io::Write::write_vectored(&mut &*self, &slices[..slices.len().min(MOST_SLICES)])
    }
}

pub(in crate::net) fn peek<B: Buffer + ?Sized>(
    socket: &Socket,
    buffer: &mut B,
) -> io::Result<usize> {
    push_held_writes();
    // SAFETY: `socket2` promises this of `peek`.
    unsafe { fill(buffer, |room| Ok((socket.peek(room)?, ()))) }.map(|(count, ())| count)
}

pub(in crate::net) fn receive_from<A: Address, B: Buffer + ?Sized>(
    socket: &Socket,
    buffer: &mut B,
) -> io::Result<(usize, A)> {
    push_held_writes();
    // SAFETY: `socket2` promises this of `recv_from`.
    let (count, sender): (usize, SockAddr) =
        unsafe { fill(buffer, |room| socket.recv_from(room))? };
    Ok((count, A::from_os(sender)?))
}

pub(in crate::net) fn peek_from<A: Address, B: Buffer + ?Sized>(
    socket: &Socket,
    buffer: &mut B,
) -> io::Result<(usize, A)> {
    push_held_writes();
    // SAFETY: `socket2` promises this of `peek_from`.
    let (count, sender): (usize, SockAddr) =
        unsafe { fill(buffer, |room| socket.peek_from(room))? };
    Ok((count, A::from_os(sender)?))
}

/// Sends a datagram on a socket that is connected.
#[inline]
pub(in crate::net) fn transmit(socket: &Socket, bytes: &[u8]) -> io::Result<usize> {
    push_held_writes();
    socket.transmit(bytes)
}

#[inline]
pub(in crate::net) fn transmit_to(
    socket: &Socket,
    bytes: &[u8],
    target: &SockAddr,
) -> io::Result<usize> {
    push_held_writes();
    socket.send_to_with_flags(bytes, target, SEND_FLAGS)
}
