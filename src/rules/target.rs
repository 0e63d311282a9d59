//! Where a request is going, whichever library it was made with.

use std::hash::{Hash, Hasher};

use http::{Method, Uri};

#[derive(Clone, Copy)]
pub(crate) struct Target<'a> {
    pub(crate) method: &'a Method,
    pub(crate) address: Address<'a>,
}

/// Hashes as its origin: scheme, host and port. All relative URIs hash alike.
#[derive(Clone, Copy)]
pub(crate) enum Address<'a> {
    Uri(&'a Uri),
    #[cfg(feature = "reqwest")]
    Url(&'a reqwest::Url),
}

impl<'a> Address<'a> {
    pub(crate) fn to_uri(self) -> Option<Uri> {
        match self {
            Self::Uri(uri) => Some(uri.clone()),
            #[cfg(feature = "reqwest")]
            Self::Url(url) => url.as_str().parse().ok(),
        }
    }

    pub(crate) fn scheme(self) -> Option<&'a str> {
        match self {
            Self::Uri(uri) => uri.scheme_str(),
            #[cfg(feature = "reqwest")]
            Self::Url(url) => Some(url.scheme()),
        }
    }

    pub(crate) fn host(self) -> Option<&'a str> {
        match self {
            Self::Uri(uri) => uri.host(),
            #[cfg(feature = "reqwest")]
            Self::Url(url) => url.host_str(),
        }
    }

    pub(crate) fn path(self) -> &'a str {
        match self {
            Self::Uri(uri) => uri.path(),
            #[cfg(feature = "reqwest")]
            Self::Url(url) => url.path(),
        }
    }

    /// Whether `url` has the same origin and path. Middleware often adds a key to the query.
    #[cfg(feature = "reqwest")]
    pub(crate) fn is_resource_of(self, url: &reqwest::Url) -> bool {
        let other = Address::Url(url);
        self.host().zip(other.host()).is_some_and(|(ours, its)| ours.eq_ignore_ascii_case(its))
            && (self.scheme(), self.port(), self.path())
                == (other.scheme(), other.port(), other.path())
    }

    pub(crate) fn port(self) -> Option<u16> {
        let explicit = match self {
            Self::Uri(uri) => uri.port_u16(),
            #[cfg(feature = "reqwest")]
            Self::Url(url) => url.port(),
        };
        explicit.or(match self.scheme() {
            Some("http") => Some(80),
            Some("https") => Some(443),
            _ => None,
        })
    }
}

impl Hash for Address<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let host = self.host().unwrap_or_default();
        let folded =
            host.bytes().any(|byte| byte.is_ascii_uppercase()).then(|| host.to_ascii_lowercase());
        (self.scheme(), folded.as_deref().unwrap_or(host), self.port()).hash(state);
    }
}
