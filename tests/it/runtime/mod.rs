//! Building a runtime, the ways into it, and its end.

mod block_on;
mod builder;
mod current_thread;
mod ecosystem;
mod handle;
mod order;
mod resize;
mod shutdown;
mod workers;
