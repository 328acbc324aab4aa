//! `cargo gmp`, run as a user runs it.

#![cfg(unix)]

mod adopting;
mod bad_input;
mod building;
mod measuring;
mod real;
mod sandbox;
mod staying;
mod view;
