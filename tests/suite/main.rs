//! Behaviour through the public API. Most scenarios are written once and run through every way in.

mod budget;
mod chaos;
mod classification;
mod connecting;
mod downloads;
mod grpc;
mod hints;
mod nesting;
mod outage;
mod proxies;
mod reconnect;
mod redirects;
mod requests;
mod run;
#[cfg(feature = "serde")]
mod settings;
mod stacks;
mod support;
mod sweep;
#[cfg(feature = "tracing")]
mod telemetry;
mod time_limits;
mod transport;
mod uploads;
mod waiting;
