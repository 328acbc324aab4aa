//! The standard streams, and the tools of `io-util`.

mod awkward;
mod buffers;
mod copy;
mod copy_beside_tokio;
#[cfg(unix)]
mod copy_in_bulk;
mod extensions;
mod pipes;
#[cfg(unix)]
mod stdio;
#[cfg(unix)]
mod torn;

/// The tools need no runtime, so their tests run on another crate's executor.
fn run(test: impl AsyncFnOnce() -> std::io::Result<()> + Send + 'static) {
    crate::support::watchdog(|| futures::executor::block_on(test()).unwrap());
}

/// Runs `test` with each of a few seeds.
fn seeded(test: impl AsyncFn(&mut fastrand::Rng) -> std::io::Result<()> + Send + 'static) {
    run(async move || {
        for seed in 0..100 {
            println!("seed {seed}");
            test(&mut fastrand::Rng::with_seed(seed)).await?;
        }
        Ok(())
    });
}

fn noise(rng: &mut fastrand::Rng, most: usize) -> Vec<u8> {
    (0..rng.usize(..=most)).map(|_| rng.u8(..)).collect()
}
