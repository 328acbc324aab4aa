use std::fmt::Display;
use std::future::ready;
use std::rc::Rc;
use std::time::Duration;

use gmp::runtime::{Handle, RuntimeFlavor};

use crate::support::watchdog;

#[test]
fn main_is_threaded_and_takes_its_settings() {
    #[gmp::main(worker_threads = 3, name = "three")]
    async fn handle() -> Handle {
        assert_eq!(Handle::current().metrics().num_workers(), 3);
        Handle::current()
    }
    let handle = watchdog(handle);
    assert_eq!(handle.runtime_flavor(), RuntimeFlavor::MultiThread);
    assert_eq!(handle.name(), Some("three"));
}

#[gmp::test(unhandled_panic = "ignore")]
async fn a_test_runs_on_one_thread() {
    assert_eq!(
        Handle::current().runtime_flavor(),
        RuntimeFlavor::CurrentThread
    );
}

#[gmp::test]
#[should_panic = "from the body"]
async fn a_test_keeps_its_other_attributes() {
    panic!("from the body");
}

#[test]
fn the_local_flavor_spawns_what_is_not_send() {
    #[gmp::main(flavor = "local")]
    async fn local() -> u8 {
        *gmp::task::spawn_local(ready(Rc::new(1))).await.unwrap()
    }
    assert_eq!(watchdog(local), 1);
}

#[test]
fn the_clock_can_start_paused() {
    const DAY: Duration = Duration::from_secs(86_400);
    #[gmp::main(flavor = "current_thread", start_paused = true)]
    async fn slept() -> Duration {
        let start = gmp::time::Instant::now();
        gmp::time::sleep(DAY).await;
        start.elapsed()
    }
    assert_eq!(watchdog(slept), DAY);
}

#[test]
fn any_signature_will_do() {
    struct Counter(u8);
    impl Counter {
        /// A method with generics that hold parentheses and an arrow.
        #[gmp::main(flavor = "current_thread")]
        pub(crate) async fn apply<F: Fn(u8) -> Vec<u8>, T>(
            &mut self,
            runtime: F,
            future: T,
        ) -> impl Display + use<F, T>
        where
            T: Into<u8>,
        {
            #![allow(unused_variables)]
            let unused = ();
            self.0 += runtime(future.into())[0];
            self.0
        }
    }
    #[gmp::main(flavor = "current_thread")]
    async fn coerces(early: bool) -> Box<dyn Display> {
        if early {
            return Box::new(1);
        }
        Box::new("two")
    }
    macro_rules! declare {
        ($visibility:vis $name:ident, $threads:expr, $output:ty, $body:block) => {
            #[gmp::main(worker_threads = $threads)]
            $visibility async fn $name() -> $output $body
        };
    }
    declare!(pub declared, 1, Option<u8>, { Some(ready(Some(3)).await? + 1) });

    watchdog(|| {
        assert_eq!(Counter(1).apply(|n| vec![n], 2u8).to_string(), "3");
        assert_eq!(format!("{} {}", coerces(true), coerces(false)), "1 two");
        assert_eq!(declared(), Some(4));
    });
}

#[gmp::test]
async fn select_yields_when_the_budget_is_spent() {
    let mut rounds = 0;
    let busy = async {
        for _ in 0..1000 {
            gmp::select! {
                biased;
                () = gmp::task::coop::consume_budget() => rounds += 1,
                () = ready(()) => panic!("a branch won by ignoring the budget"),
            }
        }
    };
    assert!(futures::poll!(Box::pin(busy)).is_pending());
    assert!(rounds <= 128);
}
