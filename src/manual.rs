//! The manual. Each page is also a file in the repository's `docs/`.

/// Makes a module of each page. The first definition of a link counts, so these replace the pages'
/// own links to each other's files.
macro_rules! pages {
    ($($module:ident: $page:literal),+ $(,)?) => {
        macro_rules! links {
            () => { concat!($("[", $page, "]: crate::manual::", stringify!($module), "\n"),+, "\n") };
        }
        $(
            #[doc = concat!(links!(), include_str!(concat!("../docs/", $page, ".md")))]
            pub mod $module {}
        )+
    };
}

pages! {
    retry_rules: "retry-rules",
    budget: "budget",
    rate_limits: "rate-limits",
    recipes: "recipes",
    settings: "settings",
    time_limits: "time-limits",
    bodies: "bodies",
    operations: "operations",
    reconnecting: "reconnecting",
    layering: "layering",
    platforms: "platforms",
    telemetry: "telemetry",
    testing: "testing",
    from_reqwest_retry: "from-reqwest-retry",
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
mod readme {}
