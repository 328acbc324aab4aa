//! Methods that a wrapper passes on unchanged to one of its pinned fields.

/// Expands to the methods of one trait, or with `accessors` to `get_ref` and its kin.
macro_rules! forward {
    (read to $field:ident) => {
        fn poll_read(
            self: Pin<&mut Self>,
            cx: &mut Context<'_>,
            buf: &mut ReadBuf<'_>,
        ) -> Poll<io::Result<()>> {
            self.project().$field.poll_read(cx, buf)
        }
    };
    (buf_read to $field:ident) => {
        fn poll_fill_buf(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<&[u8]>> {
            self.project().$field.poll_fill_buf(cx)
        }

        fn consume(self: Pin<&mut Self>, amt: usize) {
            self.project().$field.consume(amt);
        }
    };
    (write to $field:ident) => {
        fn poll_write(
            self: Pin<&mut Self>,
            cx: &mut Context<'_>,
            buf: &[u8],
        ) -> Poll<io::Result<usize>> {
            self.project().$field.poll_write(cx, buf)
        }

        fn poll_write_vectored(
            self: Pin<&mut Self>,
            cx: &mut Context<'_>,
            bufs: &[io::IoSlice<'_>],
        ) -> Poll<io::Result<usize>> {
            self.project().$field.poll_write_vectored(cx, bufs)
        }

        fn is_write_vectored(&self) -> bool {
            self.$field.is_write_vectored()
        }

        fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
            self.project().$field.poll_flush(cx)
        }

        fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
            self.project().$field.poll_shutdown(cx)
        }
    };
    (accessors to $field:ident: $stream:ty) => {
        /// Borrows the wrapped stream.
        pub fn get_ref(&self) -> &$stream {
            &self.$field
        }

        /// Borrows the wrapped stream mutably. I/O on it goes behind the wrapper's back.
        pub fn get_mut(&mut self) -> &mut $stream {
            &mut self.$field
        }

        /// [`get_mut`](Self::get_mut) for a wrapper that is pinned.
        pub fn get_pin_mut(self: Pin<&mut Self>) -> Pin<&mut $stream> {
            self.project().$field
        }

        /// Gives the wrapped stream back. Any bytes that the wrapper holds are lost.
        pub fn into_inner(self) -> $stream {
            self.$field
        }
    };
}

pub(super) use forward;
