//! `cargo gmp`, run as a user runs it.

#![cfg(unix)]

mod adopting;
mod bad_input;
mod building;
mod measuring;
mod sandbox;
mod view;
