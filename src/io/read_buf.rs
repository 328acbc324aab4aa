//! Reading into memory that nobody has zeroed. The `unsafe` that this takes is all here.

use std::fmt;
use std::mem::MaybeUninit;
use std::ptr;

/// Borrowed memory for a reader to fill, which need not be initialized.
///
/// It tracks two prefixes. The *filled* one holds what was read. The *initialized* one is at least
/// as long, and is safe to look at. Nothing ever makes an initialized byte uninitialized again.
///
/// ```
/// use std::mem::MaybeUninit;
///
/// let mut memory = [MaybeUninit::uninit(); 8];
/// let mut buf = gmp::io::ReadBuf::uninit(&mut memory);
/// buf.put_slice(b"abc");
/// assert_eq!((buf.filled(), buf.remaining()), (&b"abc"[..], 5));
/// ```
pub struct ReadBuf<'a> {
    memory: &'a mut [MaybeUninit<u8>],
    /// At most `initialized`.
    filled: usize,
    /// At most `memory.len()`.
    initialized: usize,
}

impl<'a> ReadBuf<'a> {
    /// Wraps initialized memory, with nothing filled.
    #[inline]
    pub fn new(buf: &'a mut [u8]) -> ReadBuf<'a> {
        ReadBuf {
            filled: 0,
            initialized: buf.len(),
            // SAFETY: the layouts agree, and no safe method stores an uninitialized byte.
            memory: unsafe { &mut *(ptr::from_mut(buf) as *mut [MaybeUninit<u8>]) },
        }
    }

    /// Wraps memory that counts as uninitialized.
    #[inline]
    pub fn uninit(buf: &'a mut [MaybeUninit<u8>]) -> ReadBuf<'a> {
        ReadBuf {
            memory: buf,
            filled: 0,
            initialized: 0,
        }
    }

    /// The size of the whole memory.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.memory.len()
    }

    /// How many more bytes fit.
    #[inline]
    pub fn remaining(&self) -> usize {
        self.memory.len() - self.filled
    }

    /// The bytes read so far.
    #[inline]
    pub fn filled(&self) -> &[u8] {
        &self.initialized()[..self.filled]
    }

    /// The bytes read so far, for changing in place.
    #[inline]
    pub fn filled_mut(&mut self) -> &mut [u8] {
        let end: usize = self.filled;
        &mut self.initialized_mut()[..end]
    }

    /// The initialized prefix, filled bytes included.
    #[inline]
    pub fn initialized(&self) -> &[u8] {
        // SAFETY: by the invariant of `initialized`, these bytes are in bounds and initialized.
        unsafe { std::slice::from_raw_parts(self.memory.as_ptr().cast(), self.initialized) }
    }

    /// The initialized prefix, for changing in place.
    #[inline]
    pub fn initialized_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `initialized`, and `self` is borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.memory.as_mut_ptr().cast(), self.initialized) }
    }

    /// A separate buffer over at most `n` of the unfilled bytes. Filling it does not advance `self`.
    #[inline]
    pub fn take(&mut self, n: usize) -> ReadBuf<'_> {
        let len: usize = n.min(self.remaining());
        ReadBuf {
            filled: 0,
            initialized: len.min(self.initialized - self.filled),
            memory: &mut self.memory[self.filled..][..len],
        }
    }

    /// The whole memory.
    ///
    /// # Safety
    /// No byte that is initialized may be overwritten with an uninitialized one, even beyond what
    /// [`initialized`](Self::initialized) shows: the owner of the memory may know more.
    #[inline]
    pub unsafe fn inner_mut(&mut self) -> &mut [MaybeUninit<u8>] {
        self.memory
    }

    /// The memory after the filled bytes.
    ///
    /// # Safety
    /// As for [`inner_mut`](Self::inner_mut).
    #[inline]
    pub unsafe fn unfilled_mut(&mut self) -> &mut [MaybeUninit<u8>] {
        &mut self.memory[self.filled..]
    }

    /// The memory after the filled bytes, zeroed wherever it was not yet initialized.
    #[inline]
    pub fn initialize_unfilled(&mut self) -> &mut [u8] {
        self.initialize_unfilled_to(self.remaining())
    }

    /// Like [`initialize_unfilled`](Self::initialize_unfilled), for the next `n` bytes only.
    ///
    /// # Panics
    /// If `n` is more than [`remaining`](Self::remaining).
    #[inline]
    #[track_caller]
    pub fn initialize_unfilled_to(&mut self, n: usize) -> &mut [u8] {
        assert!(n <= self.remaining(), "n overflows remaining");
        let (start, end): (usize, usize) = (self.filled, self.filled + n);
        if let Some(fresh) = self.memory.get_mut(self.initialized..end) {
            fresh.fill(MaybeUninit::new(0));
            self.initialized = end;
        }
        &mut self.initialized_mut()[start..end]
    }

    /// Forgets what was filled. The memory stays initialized.
    #[inline]
    pub fn clear(&mut self) {
        self.filled = 0;
    }

    /// Counts `n` more bytes as filled.
    ///
    /// # Panics
    /// If they are not all initialized.
    #[inline]
    #[track_caller]
    pub fn advance(&mut self, n: usize) {
        self.set_filled(self.filled.saturating_add(n));
    }

    /// Counts exactly the first `n` bytes as filled, which may be fewer than before.
    ///
    /// # Panics
    /// If they are not all initialized.
    #[inline]
    #[track_caller]
    pub fn set_filled(&mut self, n: usize) {
        assert!(
            n <= self.initialized,
            "filled must not become larger than initialized"
        );
        self.filled = n;
    }

    /// Records that the `n` bytes after the filled ones are initialized.
    ///
    /// # Safety
    /// They must exist, and be initialized.
    #[inline]
    pub unsafe fn assume_init(&mut self, n: usize) {
        self.initialized = self.initialized.max(self.filled + n);
    }

    /// Appends `buf` to the filled bytes.
    ///
    /// # Panics
    /// If it is longer than [`remaining`](Self::remaining).
    #[inline]
    #[track_caller]
    pub fn put_slice(&mut self, buf: &[u8]) {
        let (len, room): (usize, usize) = (buf.len(), self.remaining());
        assert!(
            len <= room,
            "buf.len() must fit in remaining(): {len} bytes, and room for {room}"
        );
        self.put_prefix(buf);
    }

    /// Appends as much of `bytes` as fits, and tells how much that was.
    #[inline]
    pub(crate) fn put_prefix(&mut self, bytes: &[u8]) -> usize {
        let unfilled: &mut [MaybeUninit<u8>] = &mut self.memory[self.filled..];
        let len: usize = bytes.len().min(unfilled.len());
        // SAFETY: both slices have `len` bytes, and one is borrowed exclusively.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), unfilled.as_mut_ptr().cast(), len) };
        self.filled += len;
        self.initialized = self.initialized.max(self.filled);
        len
    }
}

impl fmt::Debug for ReadBuf<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (filled, initialized, capacity): (usize, usize, usize) =
            (self.filled, self.initialized, self.capacity());
        write!(
            f,
            "ReadBuf {{ filled: {filled}, initialized: {initialized}, capacity: {capacity} }}"
        )
    }
}
