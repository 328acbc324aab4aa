//! `pin!`.

/// Pins variables where they stand, so that a future can be awaited by reference.
///
/// `pin!(a, b)` shadows each variable with a `Pin<&mut _>`. `pin! { let a = ...; }` declares and
/// pins in one step. For an expression, use [`std::pin::pin!`].
///
/// ```
/// # futures::executor::block_on(async {
/// let answer = async { 42 };
/// gmp::pin!(answer);
/// assert_eq!((&mut answer).await, 42);
/// # });
/// ```
#[macro_export]
macro_rules! pin {
    ($(let $name:ident = $value:expr;)+) => {
        $(
            let $name = $value;
            $crate::pin!($name);
        )+
    };
    ($($name:ident),* $(,)?) => {
        $(
            #[allow(unused_mut)]
            let mut $name = ::core::pin::pin!($name);
        )*
    };
}
