//! The errors of the locks and cells, and the macros that the channels' errors use too.

/// Implements `Display` and `Error`, from a message for each pattern.
macro_rules! error_messages {
    ($name:ident $(<$t:ident $(: $bound:path)?>)? { $($case:pat => ($($message:tt)+)),+ $(,)? }) => {
        impl$(<$t>)? std::fmt::Display for $name$(<$t>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                match self {
                    $($case => write!(f, $($message)+)),+
                }
            }
        }

        impl$(<$t $(: $bound)?>)? std::error::Error for $name$(<$t>)? {}
    };
}

/// Declares a `SendError` that is an `Error` for every `T`, because it never prints the value.
macro_rules! opaque_send_error {
    ($(#[$doc:meta])*) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub struct SendError<T>(pub T);

        error_messages!(SendError<T> { _ => ("channel closed") });

        impl<T> std::fmt::Debug for SendError<T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct("SendError").finish_non_exhaustive()
            }
        }
    };
}

/// The [`Semaphore`](super::Semaphore) is closed.
#[derive(Debug)]
pub struct AcquireError(pub(super) ());

error_messages!(AcquireError { _ => ("semaphore closed") });

/// Why a [`Semaphore`](super::Semaphore) gave no permit at once.
#[derive(Debug, PartialEq, Eq)]
pub enum TryAcquireError {
    /// It is closed, and will never give one.
    Closed,
    /// Too few are free.
    NoPermits,
}

error_messages!(TryAcquireError {
    Self::Closed => ("semaphore closed"),
    Self::NoPermits => ("no permits available"),
});

/// A [`Mutex`](super::Mutex) or [`RwLock`](super::RwLock) could not be taken without waiting.
#[derive(Debug)]
pub struct TryLockError(pub(super) ());

error_messages!(TryLockError { _ => ("operation would block") });

/// Why [`OnceCell::set`](super::OnceCell::set) refused a value, with that value.
#[derive(Debug, PartialEq, Eq)]
pub enum SetError<T> {
    /// The cell is full.
    AlreadyInitializedError(T),
    /// Another caller is filling the cell.
    InitializingError(T),
}

impl<T> SetError<T> {
    /// Tells whether the cell was full.
    pub fn is_already_init_err(&self) -> bool {
        matches!(self, Self::AlreadyInitializedError(_))
    }

    /// Tells whether another caller was filling the cell.
    pub fn is_initializing_err(&self) -> bool {
        matches!(self, Self::InitializingError(_))
    }
}

error_messages!(SetError<T: std::fmt::Debug> {
    Self::AlreadyInitializedError(_) => ("AlreadyInitializedError"),
    Self::InitializingError(_) => ("InitializingError"),
});

/// The value that [`SetOnce::set`](super::SetOnce::set) refused because the cell was full.
#[derive(Debug, PartialEq, Eq)]
pub struct SetOnceError<T>(pub T);

error_messages!(SetOnceError<T: std::fmt::Debug> { _ => ("SetOnceError") });
