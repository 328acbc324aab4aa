//! A certificate that is made anew for each run.

use std::sync::Arc;

use anyhow::Result;
use rcgen::{CertifiedKey, KeyPair};
use rustls::RootCertStore;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// The name that the certificate is for.
pub const HOST: &str = "localhost";

pub struct Identity {
    pub chain: Vec<CertificateDer<'static>>,
    pub key: PrivateKeyDer<'static>,
    /// Trusts this certificate and no other.
    pub roots: Arc<RootCertStore>,
}

pub fn identity() -> Result<Identity> {
    let made: CertifiedKey<KeyPair> = rcgen::generate_simple_self_signed([HOST.to_owned()])?;
    let mut roots: RootCertStore = RootCertStore::empty();
    roots.add(made.cert.der().clone())?;
    Ok(Identity {
        chain: vec![made.cert.der().clone()],
        key: PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into()),
        roots: Arc::new(roots),
    })
}
