//! Loom models of the wait queue and of what is built on it.
