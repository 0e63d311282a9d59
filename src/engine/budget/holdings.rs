//! What the failed responses of one origin's waiting calls tie up.

use std::collections::BTreeMap;

const MAX_MEMORY_BYTES: usize = 16 * 1024 * 1024;
/// Under half of hyper's window for an h2 connection, so that other streams still flow.
const MAX_WINDOW_BYTES: usize = 2 * 1024 * 1024;

/// What one response ties up.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub(crate) struct Footprint {
    /// Bytes that were read into memory.
    pub memory: usize,
    /// Unread bytes that count against an h2 connection's flow control.
    pub window: usize,
    /// Whether its connection stays open until the body is read.
    pub pins_socket: bool,
    /// The local port of a connection that is free unless the server stalled in the body.
    pub may_pin_port: Option<u16>,
}

#[derive(Default)]
pub(super) struct Holdings {
    memory: usize,
    window: usize,
    sockets: usize,
    /// Free connections are used again, so only stalled ones make this grow.
    ports: BTreeMap<u16, u32>,
}

impl Holdings {
    /// Changes what a call holds. If that would pass a limit, it holds nothing and gets false.
    pub(super) fn change(
        &mut self,
        held: &mut Footprint,
        wanted: Footprint,
        max_sockets: u32,
    ) -> bool {
        self.remove(std::mem::take(held));
        let max_sockets = max_sockets as usize;
        let has_port = |port| self.ports.contains_key(&port) || self.ports.len() / 2 < max_sockets;
        let fits = self.memory.saturating_add(wanted.memory) <= MAX_MEMORY_BYTES
            && self.window.saturating_add(wanted.window) <= MAX_WINDOW_BYTES
            && (!wanted.pins_socket || self.sockets < max_sockets)
            && wanted.may_pin_port.is_none_or(has_port);
        if fits {
            *held = wanted;
            self.memory += wanted.memory;
            self.window += wanted.window;
            self.sockets += usize::from(wanted.pins_socket);
            if let Some(port) = wanted.may_pin_port {
                *self.ports.entry(port).or_default() += 1;
            }
        }
        fits
    }

    pub(super) fn remove(&mut self, held: Footprint) {
        self.memory -= held.memory;
        self.window -= held.window;
        self.sockets -= usize::from(held.pins_socket);
        if let Some(port) = held.may_pin_port
            && let Some(count @ 2..) = self.ports.remove(&port)
        {
            self.ports.insert(port, count - 1);
        }
    }
}
