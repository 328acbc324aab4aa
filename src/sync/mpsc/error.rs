//! The errors of an mpsc channel. Those of a send carry the message, and never print it.

use std::fmt;

opaque_send_error! {
    /// The message that was not sent because the receiver is closed or gone.
}

/// Declares the error of a send that fails if the channel is closed, or for one other reason.
macro_rules! unsent {
    ($(#[$doc:meta])* $name:ident, $(#[$case_doc:meta])* $case:ident => $message:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum $name<T> {
            $(#[$case_doc])*
            $case(T),
            /// The receiver is closed or gone.
            Closed(T),
        }

        impl<T> $name<T> {
            /// What was not sent.
            pub fn into_inner(self) -> T {
                let (Self::$case(unsent) | Self::Closed(unsent)) = self;
                unsent
            }
        }

        error_messages!($name<T> {
            Self::$case(_) => ($message),
            Self::Closed(_) => ("channel closed"),
        });

        impl<T> fmt::Debug for $name<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let case: &str = match self {
                    Self::$case(_) => concat!(stringify!($case), "(..)"),
                    Self::Closed(_) => "Closed(..)",
                };
                fmt::Debug::fmt(case, f)
            }
        }
    };
}

unsent! {
    /// Why a send or a reservation that does not wait failed.
    TrySendError,
    /// Too few slots are free.
    Full => "no available capacity"
}

impl<T> From<SendError<T>> for TrySendError<T> {
    fn from(error: SendError<T>) -> Self {
        Self::Closed(error.0)
    }
}

#[cfg(feature = "time")]
unsent! {
    /// Why [`send_timeout`](super::Sender::send_timeout) failed.
    SendTimeoutError,
    /// No slot came free in time.
    Timeout => "timed out waiting on send operation"
}

/// Why `try_recv` returned no message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TryRecvError {
    /// There is none now.
    Empty,
    /// There will never be another.
    Disconnected,
}

error_messages!(TryRecvError {
    Self::Empty => ("receiving on an empty channel"),
    Self::Disconnected => ("receiving on a closed channel"),
});

#[doc(hidden)]
#[allow(deprecated)]
pub use self::retired::RecvError;

#[allow(deprecated)]
mod retired {
    /// Kept for code that still names it.
    #[deprecated(note = "nothing returns it: `recv` gives an `Option`")]
    #[derive(Debug, Clone)]
    pub struct RecvError(());

    error_messages!(RecvError { _ => ("channel closed") });
}
