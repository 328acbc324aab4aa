//! Sending and receiving datagrams, for a type with a `source` field.

/// One way to receive, in its `async`, `try_` and `poll_` forms, and into a `BufMut` if named.
///
/// The `async` forms also wake for an error, such as the refusal of an earlier datagram.
macro_rules! receive_methods {
    (
        $(#[$doc:meta])*
        $name:ident, $try_name:ident -> $output:ty, $poll_name:ident -> $polled:ty = $to_polled:expr,
        $(buf: $buf_name:ident, $try_buf_name:ident,)?
        by $call:path
    ) => {
        $(#[$doc])*
        ///
        /// What does not fit in `buf` is cut off, which Windows reports as an error. Cancel safe:
        /// a call that is dropped has taken no datagram.
        pub async fn $name(&self, buf: &mut [u8]) -> io::Result<$output> {
            let interest: Interest = Interest::READABLE | Interest::ERROR;
            self.source.async_io(interest, || $call(self.source.get_ref(), buf)).await
        }

        #[doc = concat!("[`", stringify!($name), "`](Self::", stringify!($name), "), but it answers `WouldBlock` rather than wait.")]
        pub fn $try_name(&self, buf: &mut [u8]) -> io::Result<$output> {
            self.source.try_io(Interest::READABLE, || $call(self.source.get_ref(), buf))
        }

        #[doc = concat!("[`", stringify!($name), "`](Self::", stringify!($name), ") for a hand-written future.")]
        /// Only the latest task to poll for receiving is woken.
        pub fn $poll_name(&self, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<$polled>> {
            self.source.poll_io(cx, Interest::READABLE, || $call(self.source.get_ref(), buf)).map_ok($to_polled)
        }

        $(
            #[doc = concat!("[`", stringify!($name), "`](Self::", stringify!($name), ") into the spare room of `buf`, which it advances.")]
            #[cfg(feature = "io-util")]
            pub async fn $buf_name<B: bytes::BufMut>(&self, buf: &mut B) -> io::Result<$output> {
                let interest: Interest = Interest::READABLE | Interest::ERROR;
                self.source.async_io(interest, || $call(self.source.get_ref(), &mut buffer::Chunk(buf))).await
            }

            #[doc = concat!("[`", stringify!($try_name), "`](Self::", stringify!($try_name), ") into the spare room of `buf`, which it advances.")]
            #[cfg(feature = "io-util")]
            pub fn $try_buf_name<B: bytes::BufMut>(&self, buf: &mut B) -> io::Result<$output> {
                self.source.try_io(Interest::READABLE, || $call(self.source.get_ref(), &mut buffer::Chunk(buf)))
            }
        )?
    };
}
pub(in crate::net) use receive_methods;

/// Every method that UDP and Unix datagram sockets have alike.
macro_rules! datagram_methods {
    ($address:ty) => {
        waiting_methods!(self => self.source; ready, readable, writable, poll_recv_ready, poll_send_ready, try_io, async_io);
        address_methods!(self => self.source.get_ref(), $address; local_addr, peer_addr);
        options!(self => self.source.get_ref(); take_error);

        /// Sends `buf` as one datagram to the peer that [`connect`](Self::connect) named.
        ///
        /// Cancel safe: a call that is dropped has sent nothing.
        pub async fn send(&self, buf: &[u8]) -> io::Result<usize> {
            self.source.async_io(Interest::WRITABLE, || buffer::transmit(self.source.get_ref(), buf)).await
        }

        /// [`send`](Self::send), but it answers `WouldBlock` rather than wait.
        pub fn try_send(&self, buf: &[u8]) -> io::Result<usize> {
            self.source.try_io(Interest::WRITABLE, || buffer::transmit(self.source.get_ref(), buf))
        }

        /// [`send`](Self::send) for a hand-written future. Only the latest task to poll for
        /// sending is woken.
        pub fn poll_send(&self, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
            self.source.poll_io(cx, Interest::WRITABLE, || buffer::transmit(self.source.get_ref(), buf))
        }

        receive_methods! {
            /// Takes the next datagram, and returns its length.
            recv, try_recv -> usize, poll_recv -> () = drop,
            buf: recv_buf, try_recv_buf,
            by Transport::receive
        }

        receive_methods! {
            /// Takes the next datagram, and returns its length and its sender.
            recv_from, try_recv_from -> (usize, $address), poll_recv_from -> $address = |(_, sender)| sender,
            buf: recv_buf_from, try_recv_buf_from,
            by buffer::receive_from
        }
    };
}
pub(in crate::net) use datagram_methods;
