//! The methods that wait for readiness, or run a user's own system call under it.

/// `waiting_methods!(self => self.source; ready, readable)` writes the methods that it names.
macro_rules! waiting_methods {
    ($self:ident => $source:expr; $($method:ident),+) => {
        $(waiting_methods!(@$method $self $source);)+
    };
    (@ready $self:ident $source:expr) => {
        /// Waits for any of the states in `interest`, and tells which of them hold.
        ///
        /// The answer may be empty, or wrong by the time it is used. A state holds until an
        /// operation finds that it would block. Cancel safe.
        pub async fn ready(&$self, interest: Interest) -> io::Result<Ready> {
            Ok($source.ready(interest).await?.ready)
        }
    };
    (@readable $self:ident $source:expr) => {
        /// Waits until there may be something to read. A read can still answer `WouldBlock`.
        ///
        /// Cancel safe.
        pub async fn readable(&$self) -> io::Result<()> {
            $source.ready(Interest::READABLE).await.map(drop)
        }
    };
    (@writable $self:ident $source:expr) => {
        /// Waits until there may be room to write. A write can still answer `WouldBlock`.
        ///
        /// Cancel safe.
        pub async fn writable(&$self) -> io::Result<()> {
            $source.ready(Interest::WRITABLE).await.map(drop)
        }
    };
    (@poll_read_ready $($way:tt)+) => { waiting_methods!(@poll poll_read_ready READABLE "readable" $($way)+); };
    (@poll_recv_ready $($way:tt)+) => { waiting_methods!(@poll poll_recv_ready READABLE "readable" $($way)+); };
    (@poll_write_ready $($way:tt)+) => { waiting_methods!(@poll poll_write_ready WRITABLE "writable" $($way)+); };
    (@poll_send_ready $($way:tt)+) => { waiting_methods!(@poll poll_send_ready WRITABLE "writable" $($way)+); };
    (@poll $name:ident $interest:ident $like:literal $self:ident $source:expr) => {
        #[doc = concat!("[`", $like, "`](Self::", $like, ") for a hand-written future.")]
        ///
        /// Of all the callers of `poll_*` methods in this direction, only the latest is woken.
        pub fn $name(&$self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
            $source.poll_ready(cx, Interest::$interest).map_ok(drop)
        }
    };
    (@try_io $self:ident $source:expr) => {
        /// Runs a system call of your own if the socket is ready for `interest`, and else answers
        /// `WouldBlock`.
        ///
        /// A `WouldBlock` from `f` makes the runtime forget that readiness, so `f` must answer it
        /// only when the OS did. Name one direction, and call no method of this socket in `f`.
        pub fn try_io<R>(&$self, interest: Interest, f: impl FnOnce() -> io::Result<R>) -> io::Result<R> {
            $source.try_io(interest, f)
        }
    };
    (@async_io $self:ident $source:expr) => {
        /// Runs a system call of your own each time the socket is ready for `interest`, until it
        /// does not answer `WouldBlock`. The rules of [`try_io`](Self::try_io) hold for `f`.
        pub async fn async_io<R>(&$self, interest: Interest, f: impl FnMut() -> io::Result<R>) -> io::Result<R> {
            $source.async_io(interest, f).await
        }
    };
}
pub(in crate::net) use waiting_methods;
