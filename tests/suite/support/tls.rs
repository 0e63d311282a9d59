//! Certificates, made afresh for each test.

use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::CertificateDer;
use tokio_rustls::TlsAcceptor;

/// A server's certificate, and the authority that signed it.
pub struct Identity {
    pub authority: CertificateDer<'static>,
    pub acceptor: TlsAcceptor,
}

impl Identity {
    pub fn valid() -> Self {
        Self::new("localhost", 4000)
    }

    pub fn new(name: &str, last_year: i32) -> Self {
        Self::valid_in(name, 1975..last_year)
    }

    pub fn valid_in(name: &str, years: std::ops::Range<i32>) -> Self {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "test authority");
        let authority =
            CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();

        let (mut server, key) =
            (CertificateParams::new([name.to_owned()]).unwrap(), KeyPair::generate().unwrap());
        server.not_before = rcgen::date_time_ymd(years.start, 1, 1);
        server.not_after = rcgen::date_time_ymd(years.end, 1, 1);
        let chain = vec![server.signed_by(&key, &authority).unwrap().into()];
        let config = rustls::ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(chain, key.into());
        Self { authority: authority.der().clone(), acceptor: Arc::new(config.unwrap()).into() }
    }
}

/// Without the post-quantum key exchange, which is slow in a debug build.
pub(super) fn provider() -> Arc<CryptoProvider> {
    let kx_groups = vec![aws_lc_rs::kx_group::X25519];
    CryptoProvider { kx_groups, ..aws_lc_rs::default_provider() }.into()
}
