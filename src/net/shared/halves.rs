//! The reading and the writing half of a stream socket, borrowed or owned. They share no lock.

macro_rules! split_methods {
    () => {
        /// Lends out a half for reading and a half for writing, to be used at the same time.
        ///
        /// It costs nothing, but the halves cannot move to other tasks.
        pub fn split(&mut self) -> (ReadHalf<'_>, WriteHalf<'_>) {
            (ReadHalf { stream: self }, WriteHalf { stream: self })
        }

        /// Parts the stream into halves that can move to other tasks, for one allocation.
        ///
        /// Dropping the writing half shuts the stream down for writing.
        pub fn into_split(self) -> (OwnedReadHalf, OwnedWriteHalf) {
            let stream: std::sync::Arc<Self> = std::sync::Arc::new(self);
            (
                OwnedReadHalf {
                    stream: stream.clone(),
                },
                OwnedWriteHalf {
                    stream,
                    finish_on_drop: true,
                },
            )
        }
    };
}
pub(in crate::net) use split_methods;

/// Defines the four halves of `$stream`, and their `ReuniteError`.
macro_rules! halves {
    ($stream:ident, $address:ty) => {
        #[doc = concat!("The reading half from [`", stringify!($stream), "::split`].")]
        #[derive(Debug)]
        pub struct ReadHalf<'a> {
            stream: &'a $stream,
        }

        #[doc = concat!("The writing half from [`", stringify!($stream), "::split`].")]
        #[derive(Debug)]
        pub struct WriteHalf<'a> {
            stream: &'a $stream,
        }

        #[doc = concat!("The reading half from [`", stringify!($stream), "::into_split`].")]
        #[derive(Debug)]
        pub struct OwnedReadHalf {
            stream: std::sync::Arc<$stream>,
        }

        #[doc = concat!("The writing half from [`", stringify!($stream), "::into_split`].")]
        ///
        /// Dropping it shuts the stream down for writing, so the peer sees the end.
        #[derive(Debug)]
        pub struct OwnedWriteHalf {
            stream: std::sync::Arc<$stream>,
            finish_on_drop: bool,
        }

        halves!(@read ReadHalf<'_>, $stream, $address);
        halves!(@read OwnedReadHalf, $stream, $address);
        halves!(@write WriteHalf<'_>, $stream, $address);
        halves!(@write OwnedWriteHalf, $stream, $address);

        impl OwnedReadHalf {
            /// Puts the stream together again, or gives both halves back if they are of two streams.
            pub fn reunite(self, other: OwnedWriteHalf) -> Result<$stream, ReuniteError> {
                if !std::sync::Arc::ptr_eq(&self.stream, &other.stream) {
                    return Err(ReuniteError(self, other));
                }
                other.forget();
                Ok(std::sync::Arc::into_inner(self.stream).expect("a stream has only two halves"))
            }
        }

        impl OwnedWriteHalf {
            /// Puts the stream together again, or gives both halves back if they are of two streams.
            pub fn reunite(self, other: OwnedReadHalf) -> Result<$stream, ReuniteError> {
                other.reunite(self)
            }

            /// Drops this half without a shutdown. The stream closes when the other half goes.
            pub fn forget(mut self) {
                self.finish_on_drop = false;
            }
        }

        impl Drop for OwnedWriteHalf {
            fn drop(&mut self) {
                if self.finish_on_drop {
                    let _ = stream::finish(&self.stream.source);
                }
            }
        }

        /// Two halves that `reunite` found to be of different streams.
        #[derive(Debug)]
        pub struct ReuniteError(pub OwnedReadHalf, pub OwnedWriteHalf);

        impl std::fmt::Display for ReuniteError {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("cannot reunite the halves of two different sockets")
            }
        }

        impl std::error::Error for ReuniteError {}
    };
    (@read $half:ty, $stream:ident, $address:ty) => {
        halves!(@either $half, $stream, $address);
        impl $half {
            try_read_methods!(self => self.stream.source);
        }
        impl_read!($half, self => self.stream.source);
    };
    (@write $half:ty, $stream:ident, $address:ty) => {
        halves!(@either $half, $stream, $address);
        impl $half {
            try_write_methods!(self => self.stream.source);
        }
        impl_write!($half, self => self.stream.source, shutdown: stream::finish(&self.stream.source));
    };
    (@either $half:ty, $stream:ident, $address:ty) => {
        impl $half {
            waiting_methods!(self => self.stream.source; ready);
            address_methods!(self => self.stream.source.get_ref(), $address; local_addr, peer_addr);
        }

        impl AsRef<$stream> for $half {
            fn as_ref(&self) -> &$stream {
                &self.stream
            }
        }
    };
}
pub(in crate::net) use halves;
