use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr};

use futures::FutureExt;
use gmp::net::{ToSocketAddrs, lookup_host};

use super::run;

#[test]
fn a_literal_address_needs_no_resolver_and_no_runtime() {
    fn at_once(host: impl ToSocketAddrs) -> Vec<SocketAddr> {
        lookup_host(host).now_or_never().unwrap().unwrap().collect()
    }
    let both: [SocketAddr; 2] = ["127.0.0.1:80", "[::1]:80"].map(|text| text.parse().unwrap());
    assert_eq!(at_once("127.0.0.1:80"), both[..1]);
    assert_eq!(at_once((Ipv4Addr::LOCALHOST, 80)), both[..1]);
    assert_eq!(at_once(String::from("[::1]:80")), both[1..]);
    assert_eq!(at_once(("::1", 80)), both[1..]);
    assert_eq!(at_once(&both[..]), both);
}

#[test]
fn a_name_goes_to_the_resolver_and_a_bad_one_is_refused() {
    run(async || {
        let found = lookup_host(("localhost", 80)).await?.next().unwrap();
        assert!(found.ip().is_loopback() && found.port() == 80);
        for bad in ["localhost", "localhost:65536", "local\0host:80"] {
            assert_eq!(
                lookup_host(bad).await.err().unwrap().kind(),
                ErrorKind::InvalidInput
            );
        }
        Ok(())
    });
}
