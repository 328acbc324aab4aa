//! Why a task gave no output.

use std::any::Any;
use std::sync::{Mutex, PoisonError};
use std::{fmt, io};

use super::Id;
use crate::sched::Failure;

type Payload = Box<dyn Any + Send + 'static>;

/// A task was cancelled or has panicked.
///
/// ```
/// # gmp::block_on(async {
/// let task = gmp::spawn(std::future::pending::<()>());
/// task.abort();
/// assert!(task.await.unwrap_err().is_cancelled());
/// # });
/// ```
pub struct JoinError {
    id: Id,
    /// A payload need not be `Sync`, and an error has to be.
    panic: Option<Box<Mutex<Payload>>>,
}

impl JoinError {
    #[cold]
    pub(super) fn new(id: Id, failure: Failure) -> Self {
        match failure {
            Failure::Cancelled => Self { id, panic: None },
            Failure::Panicked(payload) => Self {
                id,
                panic: Some(Box::new(Mutex::new(payload))),
            },
        }
    }

    /// The task that failed.
    pub fn id(&self) -> Id {
        self.id
    }

    /// True if the task was aborted, or its runtime shut down.
    pub fn is_cancelled(&self) -> bool {
        self.panic.is_none()
    }

    /// True if the task panicked.
    pub fn is_panic(&self) -> bool {
        self.panic.is_some()
    }

    /// What the task panicked with, to pass to [`std::panic::resume_unwind`].
    ///
    /// # Panics
    /// If the task was cancelled instead.
    #[track_caller]
    pub fn into_panic(self) -> Box<dyn Any + Send + 'static> {
        self.try_into_panic()
            .expect("`JoinError` reason is not a panic; check `is_panic` first")
    }

    /// What the task panicked with, or this error back if it was cancelled.
    pub fn try_into_panic(self) -> Result<Box<dyn Any + Send + 'static>, JoinError> {
        match self.panic {
            Some(payload) => Ok(payload.into_inner().unwrap_or_else(PoisonError::into_inner)),
            None => Err(self),
        }
    }

    fn message(&self) -> Option<String> {
        let payload = self
            .panic
            .as_ref()?
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let literal: Option<String> = payload.downcast_ref::<&str>().map(|&text| text.to_owned());
        literal.or_else(|| payload.downcast_ref::<String>().cloned())
    }
}

impl fmt::Display for JoinError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fate: &str = if self.is_panic() {
            "panicked"
        } else {
            "was cancelled"
        };
        write!(f, "task {} {fate}", self.id)?;
        self.message()
            .map_or(Ok(()), |message| write!(f, " with message {message:?}"))
    }
}

impl fmt::Debug for JoinError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let id: Id = self.id;
        match self.message() {
            Some(message) => write!(f, "JoinError::Panic({id:?}, {message:?}, ...)"),
            None if self.is_panic() => write!(f, "JoinError::Panic({id:?}, ...)"),
            None => write!(f, "JoinError::Cancelled({id:?})"),
        }
    }
}

impl std::error::Error for JoinError {}

impl From<JoinError> for io::Error {
    fn from(error: JoinError) -> io::Error {
        io::Error::other(if error.is_panic() {
            "task panicked"
        } else {
            "task was cancelled"
        })
    }
}
