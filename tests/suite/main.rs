//! Behaviour through the public API. Most scenarios are written once and run through every way in.

#[cfg(feature = "blocking")]
mod blocking;
mod budget;
mod chaos;
mod classification;
mod conflicts;
mod connecting;
mod downloads;
mod foreign_errors;
mod grpc;
mod hints;
mod holding;
mod nesting;
mod outage;
mod pacing;
mod proof;
mod proxies;
mod rate_limits;
mod recipes;
mod reconnect;
mod redirects;
mod requests;
mod rules;
mod run;
mod same_bytes;
#[cfg(feature = "serde")]
mod settings;
mod side_requests;
mod stacks;
mod support;
mod sweep;
#[cfg(feature = "tracing")]
mod telemetry;
mod time_limits;
mod transport;
mod uploads;
mod waiting;
