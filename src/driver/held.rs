//! An outcome that a call keeps through a wait, since it may yet have to return it.

use std::task::{Context, Poll};
use std::time::Duration;

use super::operation::OutcomeOf;
use super::{Call, Operation};
use crate::body::ReadAhead;
use crate::engine::Footprint;
use crate::platform::Instant;

/// The most of one failed response that is read into memory.
const MAX_BYTES: usize = 1024 * 1024;
/// A body of up to this size is always kept, however much the origin's other calls hold.
const SMALL_BYTES: usize = 4096;
/// A body that is still coming after this long counts as pinning its socket.
const TIME_TO_ARRIVE: Duration = Duration::from_millis(100);

/// The body of a response that waits with its call.
pub(crate) enum Kept<B> {
    /// It is read into memory, which frees its connection.
    Read(ReadAhead<B>),
    /// A body of its type cannot be made again, so it is left as it is.
    Unread(Footprint),
}

pub(super) struct Held<T, B> {
    pub outcome: T,
    pub body: Kept<B>,
    pub since: Instant,
}

/// Whether the origin has room for a response.
pub(super) enum Room {
    /// With a time at which to look again.
    Yes(Option<Instant>),
    No,
}

pub(super) fn hold<O: Operation>(
    operation: &O,
    outcome: OutcomeOf<O>,
    now: Instant,
) -> Box<Held<OutcomeOf<O>, O::Body>> {
    let (outcome, body) = match outcome.map(|value| operation.keep(value)) {
        Ok((value, body)) => (Ok(value), body),
        Err(error) => (Err(error), Kept::Unread(Footprint::default())),
    };
    Box::new(Held { outcome, body, since: now })
}

impl<T, B> Held<T, B> {
    /// Reads ahead, and tells the line what the response ties up. A body that can be read is cut
    /// short rather than cost the call its retry.
    pub(super) fn poll_room(&self, call: &mut Call, cx: &mut Context<'_>) -> Room {
        let (now, progress) = (call.now(), &mut call.progress);
        let body = match &self.body {
            Kept::Unread(footprint) if progress.hold(*footprint) => return Room::Yes(None),
            Kept::Unread(_) => return Room::No,
            Kept::Read(body) => body,
        };
        let filled = body.poll_fill(MAX_BYTES, cx);
        let due = Some(self.since + TIME_TO_ARRIVE).filter(|due| filled.is_pending() && now < *due);
        let footprint = Footprint {
            memory: body.memory().saturating_sub(SMALL_BYTES),
            pins_socket: filled.is_pending() && due.is_none(),
            ..Footprint::default()
        };
        if filled == Poll::Ready(false) || !progress.hold(footprint) {
            body.cut();
            progress.hold(Footprint::default());
        }
        Room::Yes(due)
    }

    /// Whether it can be kept outside the line's accounts.
    pub(super) fn is_cheap(&self) -> bool {
        match self.body {
            Kept::Read(_) => true,
            Kept::Unread(footprint) => !footprint.pins_socket && footprint.window <= SMALL_BYTES,
        }
    }

    /// Reads a small body ahead. What is not whole by the last call is cut short.
    pub(super) fn settle(&self, is_last_call: bool, cx: &mut Context<'_>) {
        if let Kept::Read(body) = &self.body {
            match body.poll_fill(SMALL_BYTES, cx) {
                Poll::Ready(true) => {}
                Poll::Pending if !is_last_call => {}
                _ => body.cut(),
            }
        }
    }
}
