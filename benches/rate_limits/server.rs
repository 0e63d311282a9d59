//! A simulated origin that limits its clients.

use std::fmt;
use std::sync::Mutex;

use fastrand::Rng;
use http::{Response, StatusCode};

use super::limit::{Counter, Limit};
use super::signal::Signal;
use super::simulation::clients::{Answer, Origin};
use super::simulation::{AnswerTime, Clock};

/// More refusals than this within a minute get a client banned, where the server bans.
const TOLERATED_REFUSALS: usize = 500;

#[derive(Clone, Copy, Debug)]
pub struct Api {
    pub limit: Limit,
    pub quirk: Option<Quirk>,
    pub signal: Signal,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quirk {
    /// A refused request uses up quota too.
    CountsRefusals,
    /// After too many refusals, every request gets a 403.
    Bans,
    /// The limit changes by this factor halfway through the work.
    Scales(f64),
    /// So many independent clients share the limit.
    SharedBy(usize),
    /// This percentage of requests gets a 429 whatever the rate.
    Strays(f64),
}

#[derive(Clone, Copy, Debug)]
pub struct Latency {
    pub answer: AnswerTime,
    /// A 429 takes only the round trip.
    pub round_trip: f64,
}

pub struct Server {
    api: Api,
    latency: Latency,
    clock: Clock,
    /// What the server's own clock read when the run began, which may be in mid-window.
    start: f64,
    halfway: f64,
    state: Mutex<State>,
}

struct State {
    random: Rng,
    counter: Counter,
    recent_refusals: Vec<f64>,
    tally: Tally,
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub admitted: f64,
    pub refused: f64,
    pub last_admission: f64,
}

impl Server {
    /// `calls` is the size of the work, which says when half of it could be done.
    pub fn new(api: Api, latency: Latency, calls: f64, clock: Clock, mut random: Rng) -> Self {
        let period = if let Limit::Window { seconds, .. } = api.limit { seconds } else { 1.0 };
        let start = 0.9 * period * random.f64();
        let halfway = calls / api.limit.rate(latency.answer.mean()) / 2.0;
        let counter = Counter::new(api.quirk == Some(Quirk::CountsRefusals));
        let state = State { random, counter, recent_refusals: Vec::new(), tally: Tally::default() };
        Self { api, latency, clock, start, halfway, state: Mutex::new(state) }
    }

    pub fn tally(&self) -> Tally {
        self.state.lock().unwrap().tally
    }

    /// The soonest that the calls admitted so far could have been.
    pub fn least_time(&self) -> f64 {
        let answer = self.latency.answer.mean();
        let least = self.api.limit.least_time(self.tally().admitted, self.start, answer);
        match self.api.quirk {
            Some(Quirk::Scales(factor)) if least > self.halfway => {
                self.halfway + (least - self.halfway) / factor
            }
            _ => least,
        }
    }

    /// The answer to a request that arrives now, and when it reaches the client.
    fn answer(&self, sent: f64) -> (Answer, f64) {
        let (now, state) = (self.clock.now(), &mut *self.state.lock().unwrap());
        let refused_by = sent + self.latency.round_trip;
        if state.recent_refusals.len() > TOLERATED_REFUSALS {
            let banned = Response::builder().status(StatusCode::FORBIDDEN);
            return (banned.body("Banned".into()).unwrap(), refused_by);
        }
        let served_by = refused_by.max(sent + self.latency.answer.sample(&mut state.random));
        let limit = match self.api.quirk {
            Some(Quirk::Scales(factor)) if now > self.halfway => self.api.limit.scaled(factor),
            _ => self.api.limit,
        };
        // The request is in progress for as long as its caller waits.
        let done = now + (served_by - sent);
        let mut quota = state.counter.count(limit, self.start + now, self.start + done);
        if let Some(Quirk::Strays(percent)) = self.api.quirk {
            quota.admitted &= 100.0 * state.random.f64() >= percent;
        }
        let (status, back) = if quota.admitted {
            state.tally.admitted += 1.0;
            state.tally.last_admission = now;
            (StatusCode::OK, served_by)
        } else {
            state.tally.refused += 1.0;
            if self.api.quirk == Some(Quirk::Bans) {
                state.recent_refusals.retain(|at| now - at <= 60.0);
                state.recent_refusals.push(now);
            }
            (StatusCode::TOO_MANY_REQUESTS, refused_by)
        };
        let (counted, answered) = (self.start + now, self.start + now + (back - refused_by));
        let head =
            self.api.signal.describe(Response::builder().status(status), quota, counted, answered);
        (head.body(status.canonical_reason().unwrap().into()).unwrap(), back)
    }
}

impl Origin for Server {
    async fn respond(&self) -> Answer {
        // The way there varies, so requests can arrive out of order.
        let share = 0.4 + 0.2 * self.state.lock().unwrap().random.f64();
        let sent = self.clock.now();
        self.clock.sleep_until(sent + share * self.latency.round_trip).await;
        let (answer, back) = self.answer(sent);
        self.clock.sleep_until(back).await;
        answer
    }
}

impl fmt::Display for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, ", self.limit)?;
        match self.quirk {
            Some(Quirk::CountsRefusals) => write!(f, "counts refusals, "),
            Some(Quirk::Bans) => write!(f, "bans, "),
            Some(Quirk::Scales(factor)) => write!(f, "scales by {factor}, "),
            Some(Quirk::SharedBy(clients)) => write!(f, "{clients} clients, "),
            Some(Quirk::Strays(percent)) => write!(f, "{percent}% stray 429s, "),
            None => Ok(()),
        }?;
        write!(f, "{:?}", self.signal)
    }
}
