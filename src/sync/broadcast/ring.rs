//! The messages that some receiver has yet to read, in blocks of slots.
//!
//! A receiver holds on to the block that it is in, and comes to the channel's lock only for the
//! next one, or when it has lagged. So receivers on different cores meet only at the message that
//! they both read. Blocks do not link to each other: a receiver that stops reading keeps just one.
//!
//! A receiver that has not read one message has read no later one either, so messages go from the
//! front. Nothing is dropped or cloned under the lock: messages are handed out for that.

use std::collections::VecDeque;
use std::sync::Arc;

use super::slot::{Found, MAX_READERS, Slot};
use crate::sync::queue::WaitQueue;

/// A block has as many slots as the channel, within these. Few make a channel that is used once
/// cheap, and many make trips to the lock rare. Under loom, a model has to get past a block's end.
const MIN_BLOCK_SLOTS: usize = if cfg!(all(test, loom)) { 2 } else { 4 };
const MAX_BLOCK_SLOTS: usize = 32;
/// Large messages get smaller blocks, so that a channel that holds few of them stays small.
const MAX_BLOCK_BYTES: usize = 2048;

type Block<T> = Arc<[Slot<T>]>;

/// What a receiver finds at its position.
pub(super) enum Read<T> {
    Message(T),
    /// This many were pushed out before it read them.
    Missed(u64),
    Nothing,
}

/// Positions count from the first message ever sent.
pub(super) struct Ring<T> {
    /// The first is the block of `start`, unless that has had no message yet.
    blocks: VecDeque<Block<T>>,
    /// Every message before this has been read or evicted. Some after it may have been read too,
    /// since readers do not come here to say so.
    start: u64,
    end: u64,
    capacity: usize,
    /// The base-2 logarithm of the slots in a block.
    block_bits: u32,
    receivers: usize,
}

impl<T> Ring<T> {
    pub(super) fn new(capacity: usize) -> Self {
        let fitting = (MAX_BLOCK_BYTES / size_of::<Slot<T>>()).max(1);
        let slots = capacity
            .clamp(MIN_BLOCK_SLOTS, MAX_BLOCK_SLOTS)
            .min(fitting);
        Self {
            blocks: VecDeque::new(),
            start: 0,
            end: 0,
            capacity,
            block_bits: slots.ilog2(),
            receivers: 0,
        }
    }

    pub(super) fn len(&mut self) -> usize {
        self.trim();
        (self.end - self.start) as usize
    }

    pub(super) fn receivers(&self) -> usize {
        self.receivers
    }

    /// The position of the next message to be sent.
    pub(super) fn end(&self) -> u64 {
        self.end
    }

    pub(super) fn subscribe(&mut self) -> Cursor<T> {
        assert!(self.receivers < MAX_READERS, "too many receivers");
        self.receivers += 1;
        Cursor {
            position: self.end,
            block: None,
        }
    }

    /// Removes a receiver, and returns the messages that only it had yet to read.
    ///
    /// # Safety
    /// `cursor` is from this ring, and is not used again.
    pub(super) unsafe fn unsubscribe(&mut self, cursor: &Cursor<T>) -> Vec<T> {
        self.receivers -= 1;
        let unread = cursor.position.max(self.start)..self.end;
        // SAFETY: these were sent after the cursor was made, and it has not come to them.
        let skipped = unread.filter_map(|position| unsafe { self.slot(position).skip() });
        skipped.collect()
    }

    /// Appends a message for the receivers of the moment, and returns the one that it pushes out.
    pub(super) fn push(&mut self, value: T) -> Option<T> {
        let mut evicted = None;
        if self.end - self.start == self.capacity as u64 {
            evicted = self.slot(self.start).evict();
            self.pass_first();
        }
        if self.offset(self.end) == 0 {
            self.trim();
            let block = (0..1_usize << self.block_bits)
                .map(|_| Slot::new())
                .collect();
            self.blocks.push_back(block);
        }
        // SAFETY: `end` passes each position once.
        unsafe { self.slot(self.end).fill(value, self.receivers) };
        self.end += 1;
        evicted
    }

    fn trim(&mut self) {
        while self.start < self.end && self.slot(self.start).is_read() {
            self.pass_first();
        }
    }

    /// A block that goes has no message left, unless a receiver that holds it is cloning one.
    fn pass_first(&mut self) {
        self.start += 1;
        if self.offset(self.start) == 0 {
            self.blocks.pop_front();
        }
    }

    /// The block of a position from `start` on, if it has had a message.
    fn block(&self, position: u64) -> Option<&Block<T>> {
        let index = (position >> self.block_bits) - (self.start >> self.block_bits);
        self.blocks.get(index as usize)
    }

    fn slot(&self, position: u64) -> &Slot<T> {
        let block = self.block(position).expect("a message has a block");
        &block[self.offset(position)]
    }

    /// The index of a position within its block.
    fn offset(&self, position: u64) -> usize {
        position as usize & ((1 << self.block_bits) - 1)
    }
}

/// A receiver's place in the ring.
pub(super) struct Cursor<T> {
    /// Of the next message to read.
    position: u64,
    /// A block, and the position after its last slot.
    block: Option<(Block<T>, u64)>,
}

impl<T> Cursor<T> {
    pub(super) fn position(&self) -> u64 {
        self.position
    }
}

impl<T: Clone> Cursor<T> {
    /// Reads the next message if that is in the block that the cursor holds, and moves on.
    #[inline]
    pub(super) fn read_in_block(&mut self) -> Found<T> {
        let position = &mut self.position;
        let Some((block, _)) = self.block.as_ref().filter(|(_, end)| *position < *end) else {
            return Found::Gone;
        };
        let slot = &block[*position as usize & (block.len() - 1)];
        // SAFETY: the cursor is counted in every message from its position on, and moves past each
        // as it reads it.
        unsafe { slot.read(|| *position += 1) }
    }

    /// Reads the next message, and moves on.
    ///
    /// # Safety
    /// This cursor is from `ring`.
    #[inline]
    pub(super) unsafe fn read(&mut self, ring: &WaitQueue<Ring<T>>) -> Read<T> {
        loop {
            match self.read_in_block() {
                Found::Message(message) => return Read::Message(message),
                Found::Nothing => return Read::Nothing,
                Found::Gone => {}
            }
            if let Some(outcome) = self.find_block(ring) {
                return outcome;
            }
        }
    }

    /// Takes hold of the block of its position, or says why there is no message to read there.
    fn find_block(&mut self, ring: &WaitQueue<Ring<T>>) -> Option<Read<T>> {
        self.block = None;
        let ring = ring.lock();
        if self.position < ring.start {
            let missed = ring.start - self.position;
            self.position = ring.start;
            return Some(Read::Missed(missed));
        }
        let Some(block) = ring.block(self.position) else {
            return Some(Read::Nothing);
        };
        let end = self.position + (block.len() - ring.offset(self.position)) as u64;
        self.block = Some((block.clone(), end));
        None
    }
}
