//! The messages that some receiver has yet to read.
//!
//! Each counts the receivers that still owe it a read. A receiver that has not read one message
//! has read no later one either, so the counts reach zero from the front. Nothing is dropped or
//! cloned here, under the channel's lock: messages are handed out for that.

use std::collections::VecDeque;

use crate::primitive::{Arc, Mutex};

/// A message in the ring, or on its way to a receiver.
pub(super) enum Message<T> {
    /// Sent to one receiver, which needs neither an allocation nor a lock.
    Sole(T),
    /// Receivers clone it in turn, because `T` need not be `Sync`.
    Shared(Arc<Mutex<T>>),
}

impl<T: Clone> Message<T> {
    pub(super) fn to_value(&self) -> T {
        match self {
            Self::Sole(value) => value.clone(),
            Self::Shared(value) => value.lock().clone(),
        }
    }
}

struct Entry<T> {
    message: Message<T>,
    readers: usize,
}

/// What a receiver finds at its position.
pub(super) enum Read<T> {
    Message(Message<T>),
    /// This many were pushed out before it read them.
    Missed(u64),
    Nothing,
}

pub(super) struct Ring<T> {
    entries: VecDeque<Entry<T>>,
    /// The position of the first entry, counted from the first message ever sent.
    start: u64,
    capacity: usize,
    receivers: usize,
}

impl<T> Ring<T> {
    pub(super) fn new(capacity: usize) -> Self {
        Self {
            entries: VecDeque::new(),
            start: 0,
            capacity,
            receivers: 0,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn receivers(&self) -> usize {
        self.receivers
    }

    /// The position of the next message to be sent.
    pub(super) fn end(&self) -> u64 {
        self.start + self.entries.len() as u64
    }

    /// Adds a receiver, and returns its position.
    pub(super) fn subscribe(&mut self) -> u64 {
        self.receivers += 1;
        self.end()
    }

    /// Removes the receiver at `position`, and returns the messages that only it had yet to read.
    pub(super) fn unsubscribe(&mut self, position: u64) -> Vec<Message<T>> {
        self.receivers -= 1;
        let read: usize = position.saturating_sub(self.start) as usize;
        self.entries
            .range_mut(read..)
            .for_each(|entry| entry.readers -= 1);
        let unwanted: usize = self.entries.partition_point(|entry| entry.readers == 0);
        (0..unwanted).filter_map(|_| self.pop()).collect()
    }

    /// Appends a message for the receivers of the moment, and returns the one that it pushes out.
    pub(super) fn push(&mut self, value: T) -> Option<Message<T>> {
        let evicted: Option<Message<T>> = if self.len() == self.capacity {
            self.pop()
        } else {
            None
        };
        let message: Message<T> = match self.receivers {
            1 => Message::Sole(value),
            _ => Message::Shared(Arc::new(Mutex::new(value))),
        };
        self.entries.push_back(Entry {
            message,
            readers: self.receivers,
        });
        evicted
    }

    /// Reads at `position`, and moves that on.
    pub(super) fn read(&mut self, position: &mut u64) -> Read<T> {
        let Some(index) = position.checked_sub(self.start) else {
            return Read::Missed(self.start - std::mem::replace(position, self.start));
        };
        let Some(entry) = self.entries.get_mut(index as usize) else {
            return Read::Nothing;
        };
        *position += 1;
        entry.readers -= 1;
        Read::Message(match &entry.message {
            Message::Shared(value) if entry.readers > 0 => Message::Shared(value.clone()),
            _ => self
                .pop()
                .expect("an entry with no readers left is the first"),
        })
    }

    fn pop(&mut self) -> Option<Message<T>> {
        let entry: Entry<T> = self.entries.pop_front()?;
        self.start += 1;
        Some(entry.message)
    }
}
