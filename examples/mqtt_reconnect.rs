//! An MQTT device that outlives its broker: `cargo run --example mqtt_reconnect -- HOST PORT`.
//!
//! It prints what is published to `devices/demo`. After a disconnect it waits 1, 2, 4… s, up to 64.

use std::time::Duration;

use http_backoff::{Jitter, Marked, Reconnect, RetryPolicy};
use rumqttc::ConnectReturnCode::ServiceUnavailable;
use rumqttc::{AsyncClient, ConnectionError, Event, MqttOptions, Packet, QoS};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let host = std::env::args().nth(1).unwrap_or_else(|| "localhost".to_owned());
    let port = std::env::args().nth(2).map_or(Ok(1883), |port| port.parse())?;
    tokio::select! {
        result = run_device(host, port, |line| println!("{line}")) => result,
        result = tokio::signal::ctrl_c() => Ok(result?),
    }
}

pub async fn run_device(host: String, port: u16, show: impl Fn(String)) -> anyhow::Result<()> {
    let policy = RetryPolicy::builder()
        .initial_delay(Duration::from_secs(1))
        .max_delay(Duration::from_secs(64))
        // Leave jitter on in a fleet, or every device returns at the same instant.
        .jitter(Jitter::None)
        .on_retry(|attempt, wait| eprintln!("{}; reconnecting in {wait:?}", attempt.cause()))
        .build()?;
    let mut reconnect = Reconnect::new(policy);
    let (client, mut events) = AsyncClient::new(MqttOptions::new("demo", host, port), 16);
    loop {
        match events.poll().await {
            Ok(Event::Incoming(Packet::ConnAck(_))) => {
                reconnect.connected();
                client.try_subscribe("devices/demo", QoS::AtLeastOnce)?;
            }
            Ok(Event::Incoming(Packet::SubAck(_))) => show("subscribed".to_owned()),
            Ok(Event::Incoming(Packet::Publish(message))) => {
                show(String::from_utf8_lossy(&message.payload).into())
            }
            Ok(_) => {}
            // The broker has turned down our credentials or our id, and would do so again.
            Err(error @ ConnectionError::ConnectionRefused(code)) if code != ServiceUnavailable => {
                reconnect.disconnected(Marked::permanent(error)).await?;
            }
            Err(error) => reconnect.disconnected(error).await?,
        }
    }
}
