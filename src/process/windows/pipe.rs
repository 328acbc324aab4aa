//! One end of a pipe, read or written by one blocking call at a time.

use std::fmt;
use std::fs::File;
use std::io::{self, IoSlice};
use std::os::windows::io::OwnedHandle;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use super::Host;
use crate::io::ReadBuf;
use crate::io::offload::{Baton, Held, Incoming, MAX_BUFFER, Outgoing, abandoned};

pub(in crate::process) struct Pipe {
    /// Shared with the call in progress, so the pipe closes only after the last write.
    file: Arc<File>,
    buffers: Baton<Buffers>,
}

#[derive(Default)]
struct Buffers {
    incoming: Incoming,
    outgoing: Outgoing,
}

impl Pipe {
    pub(in crate::process) fn reader(end: impl Into<OwnedHandle>, _: &Host) -> io::Result<Pipe> {
        Ok(Pipe {
            file: Arc::new(File::from(end.into())),
            buffers: Baton::default(),
        })
    }

    pub(in crate::process) fn writer(end: impl Into<OwnedHandle>, host: &Host) -> io::Result<Pipe> {
        Pipe::reader(end, host)
    }

    pub(in crate::process) fn file(&self) -> &File {
        &self.file
    }

    pub(in crate::process) fn into_file(self) -> io::Result<File> {
        Arc::try_unwrap(self.file).or_else(|in_use| in_use.try_clone())
    }

    pub(in crate::process) fn poll_read(
        &self,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        while buf.remaining() > 0 {
            let mut buffers: Held<Buffers> = ready!(self.buffers.poll_take(cx));
            if let Some(result) = buffers.incoming.deliver(buf) {
                return Poll::Ready(result);
            }
            self.fetch(buffers, buf.remaining().min(MAX_BUFFER));
        }
        Poll::Ready(Ok(()))
    }

    /// Appends at most `most` bytes, and tells whether there may be more.
    pub(in crate::process) fn poll_append(
        &self,
        cx: &mut Context<'_>,
        bytes: &mut Vec<u8>,
        most: usize,
    ) -> Poll<io::Result<bool>> {
        loop {
            let mut buffers: Held<Buffers> = ready!(self.buffers.poll_take(cx));
            let (start, fetched): (usize, usize) = (bytes.len(), buffers.incoming.ahead());
            bytes.resize(start + fetched.min(most), 0);
            if let Some(result) = buffers
                .incoming
                .deliver(&mut ReadBuf::new(&mut bytes[start..]))
            {
                return Poll::Ready(result.map(|()| fetched > 0));
            }
            self.fetch(buffers, most);
        }
    }

    fn fetch(&self, mut buffers: Held<Buffers>, len: usize) {
        let file: Arc<File> = self.file.clone();
        buffers.incoming.expect_fetch();
        buffers.pass_to(move |buffers| buffers.incoming.fetch(&*file, len));
    }

    pub(in crate::process) fn poll_write(
        &self,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let mut buffers: Held<Buffers> = ready!(self.buffers.poll_take(cx));
        buffers.outgoing.check()?;
        let accepted: usize = buffers.outgoing.accept(slices, MAX_BUFFER);
        let file: Arc<File> = self.file.clone();
        if accepted > 0 && !buffers.pass_to_mandatory(move |buffers| buffers.outgoing.send(&*file))
        {
            return Poll::Ready(Err(abandoned()));
        }
        Poll::Ready(Ok(accepted))
    }

    pub(in crate::process) fn poll_flush(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(
            ready!(self.buffers.poll_take(cx))
                .outgoing
                .check_all_written(),
        )
    }
}

impl fmt::Debug for Pipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.file.fmt(f)
    }
}
