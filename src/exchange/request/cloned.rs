//! A request body that is cloned for each attempt.

use std::any::type_name;

use super::http::BodyCopy;

/// Types that hold plain bytes, by crate and name. A clone of anything else may share a stream with
/// the original, as octocrab's body does, and then has only what earlier attempts left.
const PLAIN_DATA: [(&str, &[&str]); 6] = [
    ("http_body_util", &["Full", "Empty", "Either"]),
    ("bytes", &["Bytes", "BytesMut"]),
    ("alloc", &["String", "Vec", "VecDeque", "Cow", "Box", "Arc"]),
    ("core", &["Option"]),
    ("u8", &["u8"]),
    ("str", &["str"]),
];

pub(crate) struct Cloned<B> {
    pub body: B,
    /// The user has said that clones are independent.
    pub is_trusted: bool,
}

impl<B: Clone> BodyCopy for Cloned<B> {
    type Body = B;

    fn body(&self) -> B {
        self.body.clone()
    }

    fn is_replayable(&self, has_payload: bool) -> bool {
        self.is_trusted || !has_payload || is_plain_data(type_name::<B>())
    }
}

/// `B` need not be a `Body` or `'static`, so its name is all that can be asked of it.
fn is_plain_data(name: &str) -> bool {
    let paths = name.split(|c: char| !(c.is_alphanumeric() || c == '_' || c == ':'));
    // What is left of a lifetime or of an array's length is no path.
    paths.filter(|path| path.starts_with(char::is_alphabetic)).all(|path| {
        let (first, last) = (path.split("::").next(), path.rsplit("::").next());
        PLAIN_DATA
            .iter()
            .any(|(home, names)| first == Some(home) && names.iter().any(|it| last == Some(it)))
    })
}
