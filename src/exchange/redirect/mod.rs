//! Decides whether a refusal is that of our own request, on its first hop.
//!
//! A POST that was answered with a 303 has run. If the next hop is then refused or answers 429, the
//! outcome can be the same as if the POST itself had been turned away, URL included. The same goes
//! for inner code that sends a second request. No client says which it was, so this file infers it
//! from the [`signs`], and asks for signs that are present: where they cannot be seen, a write is
//! not resent. It relies on these facts, each pinned by a test:
//!
//! - hyper holds a request until it has a connection, whose task drops the extensions on sending
//!   it. The next wake brings the answer. On HTTP/1 it comes from that task, and on h2 from a newer
//!   one. A join handle wakes from neither, but from no task or from a runtime's worker, which
//!   is older, since tokio numbers tasks in order.
//! - hyper-util's client keeps a copy of the URI for longer than the request. So if it could not
//!   connect, the path outlives the extensions. Code that only keeps a request drops the path first.
//! - reqwest drops a request's extensions on taking it. It holds the content type and a body in
//!   memory until its future ends, or until a redirect turns a POST into a GET.
//! - An answer from hyper takes one unit of tokio's cooperative budget.
//! - tower-http's `FollowRedirect`, which reqwest uses, wakes its own task after each hop. That is
//!   checked at run time wherever nothing else would show a hop.

mod awaits;
mod planted;
mod signs;
mod steps;

#[cfg(all(feature = "reqwest", not(target_os = "unknown")))]
pub(crate) use planted::Witness;
pub(crate) use signs::Watch;
pub(crate) use steps::Watched;

use std::any::type_name;

use hyper_util::client::legacy;

use crate::platform::{USES_FETCH, local_port};
use crate::rules::Refusal;
use signs::{Moment, Signs};

/// A refusal, with what the exchange knows about it.
pub(super) struct Claim {
    pub refusal: Refusal,
    pub source: Source,
    pub is_post: bool,
    /// Whether anything has begun to read the request's body, if that is a stream.
    pub stream_polled: Option<bool>,
}

/// What made an outcome.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) enum Source {
    /// reqwest, for the request's own URL or for another. An error need not name one.
    #[cfg(feature = "reqwest")]
    Reqwest { same_url: Option<bool>, is_h1: bool },
    /// hyper, or a reqwest client whose response was converted.
    Hyper { is_h1: bool },
    /// An error that is neither's.
    OtherError,
    /// A response that shows no sign of a network.
    Memory,
}

impl Source {
    /// For a response that names no URL.
    pub(crate) fn of_unnamed(extensions: &http::Extensions, is_h1: bool) -> Self {
        local_port(extensions).map_or(Self::Memory, |_| Self::Hyper { is_h1 })
    }
}

impl Watch {
    pub(super) fn vouches_for(&self, claim: &Claim) -> bool {
        if USES_FETCH {
            return false;
        }
        let signs = *self.signs();
        #[cfg(feature = "reqwest")]
        if matches!(claim.source, Source::Reqwest { same_url: Some(false), .. }) {
            return false;
        }
        if let Some(sends) = signs.inner_sends {
            return sends == 0;
        }
        // `Shared` and `FuturesUnordered` pass every wake on by value, so behind them a hop is a nudge.
        let is_hop = signs.is_before_end(signs.yielded)
            || claim.refusal == Refusal::TurnedAway
                && !signs.woken.by_reference
                && signs.is_before_end(signs.nudged);
        let may_hide_exchange = signs.awaited_more && !signs.is_in_memory(claim);
        if is_hop || may_hide_exchange || signs.tag_cloned_after_drop {
            return false;
        }
        match claim.refusal {
            Refusal::Unsent => signs.show_nothing_left(claim),
            Refusal::TurnedAway => signs.show_first_answer(claim),
        }
    }
}

impl Signs {
    /// Whether what failed still had the request.
    fn show_nothing_left(&self, claim: &Claim) -> bool {
        let is_unread = claim.stream_polled == Some(false);
        // Inner code can keep the tag, and send the body in a request of its own.
        let was_kept =
            self.tag_dropped == Some(Moment::Step(self.step)) && claim.stream_polled != Some(true);
        match claim.source {
            #[cfg(feature = "reqwest")]
            Source::Reqwest { same_url, .. } => {
                is_unread && same_url.is_some() || self.show_reqwest_kept_it(claim)
            }
            Source::Hyper { .. } => {
                // A path that inner code replaced at once shows nothing, for or against.
                let was_readdressed = self.path_left_at_once && !self.tag_left_at_once;
                was_kept && self.tag_shows_send && (!self.path_left_first || was_readdressed)
            }
            // Load is shed at once. tonic turns a request down in its buffer's task.
            Source::OtherError | Source::Memory => {
                was_kept && self.ended_at_once
                    || is_unread && matches!(self.tag_dropped, Some(Moment::Elsewhere(_)))
            }
        }
    }

    #[cfg(feature = "reqwest")]
    fn show_reqwest_kept_it(&self, claim: &Claim) -> bool {
        self.was_taken_earlier()
            && self.payload_lasted()
            && !self.payload_left_early()
            && self.sent_by().is_none()
            && !self.copy_held
            && !self.is_before_end(self.nudged)
            && (claim.is_post || hops_wake_their_task())
    }

    /// Whether the outcome is the first answer that the request got.
    fn show_first_answer(&self, claim: &Claim) -> bool {
        let is_h1 = match claim.source {
            _ if self.is_in_memory(claim) => {
                return self.tag_shows_send || !self.payload_left_early();
            }
            Source::OtherError | Source::Memory => false,
            // With no URL and no wake, nothing ties the answer to the request.
            Source::Hyper { .. } if self.step == 0 => return false,
            Source::Hyper { is_h1 } => is_h1,
            #[cfg(feature = "reqwest")]
            Source::Reqwest { is_h1, .. } => is_h1,
        };
        if self.tag_shows_send && self.sent_by().is_some() {
            self.was_answered_by_its_connection(is_h1)
        } else if !self.was_taken_earlier() || self.payload_left_early() {
            false
        } else if self.payload_lasted() && !self.copy_held {
            claim.is_post || hops_wake_their_task()
        } else if self.sent_by().is_some() {
            self.was_answered_by_its_connection(is_h1)
        } else {
            let is_held = self.witnesses > 0 || self.payload_lasted();
            is_held && self.show_one_exchange() && hops_wake_their_task()
        }
    }

    /// Over a Unix socket a response shows no network either, but hyper's hold on the path does.
    fn is_in_memory(&self, claim: &Claim) -> bool {
        let went_through_hyper =
            self.tag_shows_send && self.sent_by().is_some() && !self.path_left_first;
        claim.source == Source::Memory && !went_through_hyper
    }

    fn was_answered_by_its_connection(&self, is_h1: bool) -> bool {
        let by_newer_task =
            self.sent_by().flatten().is_some_and(|sender| self.woken.newest_task > Some(sender));
        (self.woken.by_sender || !is_h1 && by_newer_task) && !self.went_on
    }

    /// For when the payload shows nothing, since a copy holds it, or a connection that has not
    /// finished sending it.
    fn show_one_exchange(&self) -> bool {
        let was_taken_here = matches!(self.tag_dropped, Some(Moment::Step(_)));
        let is_answered = was_taken_here && self.woken.by_spawned_task;
        let is_in_view = if self.copy_held {
            is_answered && !self.is_before_end(self.nudged)
        } else {
            is_answered || self.handed_back
        };
        // A `Buffer` takes one await to hand its future back.
        is_in_view && self.other_awaits <= u8::from(!was_taken_here)
    }

    /// False if inner code held our request to the end, and so got its outcome for another.
    fn was_taken_earlier(&self) -> bool {
        self.step == 0 || self.tag_dropped.is_some_and(|moment| moment != Moment::Step(self.step))
    }

    /// Whether the future that held the payload is the one that ended the attempt.
    fn payload_lasted(&self) -> bool {
        let end = Some(Moment::Step(self.step));
        self.payload_dropped.contains(&end) || self.unkept_body_dropped == end
    }

    /// A part that inner code replaced before the client took the request does not count. Nor does
    /// a body that a connection took, if reqwest need not keep a copy of it.
    fn payload_left_early(&self) -> bool {
        self.is_before_end(self.released)
            || self.payload_dropped.iter().any(|it| matches!(it, Some(Moment::Elsewhere(_))))
    }

    fn is_before_end(&self, step: Option<u32>) -> bool {
        step.is_some_and(|step| step < self.step)
    }
}

/// Whether `S` is hyper-util's client itself. That follows no redirect and sends nothing but the
/// request that it is given, so there is nothing to watch for. `S` need not be `'static`, which leaves
/// only its name to ask.
pub(super) fn is_bare_client<S>() -> bool {
    let client = type_name::<legacy::Client<(), ()>>().strip_suffix("(), ()>");
    client.is_some_and(|client| type_name::<S>().starts_with(client))
}

/// Follows one redirect in memory, once, to see that tower-http still yields after a hop.
#[cfg(feature = "reqwest")]
fn hops_wake_their_task() -> bool {
    use std::task::{Context, Waker};
    use tower::Service;

    static WAKES: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
        let mut statuses = [303, 200].into_iter();
        let server = tower::service_fn(move |_: http::Request<String>| {
            let response = http::Response::builder().status(statuses.next().unwrap_or(200));
            std::future::ready(response.header(http::header::LOCATION, "/next").body(()))
        });
        let (watch, mut request) = (Watch::new(true), http::Request::new(String::new()));
        *request.uri_mut() = http::Uri::from_static("http://a/");
        watch.plant_tag(request.extensions_mut());
        let attempt = tower_http::follow_redirect::FollowRedirect::new(server).call(request);
        let attempt = std::pin::pin!(Watched::new(attempt, Some(watch.clone())));
        attempt.poll(&mut Context::from_waker(Waker::noop())).is_pending()
            && watch.signs().yielded.is_some()
    });
    *WAKES
}

#[cfg(not(feature = "reqwest"))]
fn hops_wake_their_task() -> bool {
    false
}
