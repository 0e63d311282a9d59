//! The engine alone: no runtime, with the time and the randomness passed in.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::task::{Wake, Waker};
use std::time::{Duration, Instant};

use super::*;

fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

fn limits() -> Limits {
    let (initial_delay, max_delay) = (ms(200), ms(30_000));
    Limits {
        schedule: Schedule { initial_delay, multiplier: 2.0, max_delay, jitter: Jitter::Equal },
        max_retries: 5,
        max_retry_after: ms(60_000),
        attempt_timeout: None,
        deadline: None,
        budgeted: true,
        pacing: Pacing { pace: false, max_in_flight: None, max_wait: ms(300_000) },
    }
}

fn first_step(limits: Limits, failure: Failure) -> Step {
    let now = Instant::now();
    let mut progress = Progress::new(&limits, None, now);
    progress.after_failure(&limits, &failure, None, 0.5, now)
}

#[test]
fn each_obstacle_has_its_reason() {
    use StopReason::*;
    let plain = Failure::default();
    for (failure, reason) in [
        (Failure { hit_deadline: true, vetoed: true, ..plain }, Deadline),
        (Failure { vetoed: true, ..plain }, Rule),
        (Failure { safety: Safety::Once, ..plain }, NotIdempotent),
        (Failure { inner_wrote: true, refused: true, ..plain }, NotIdempotent),
        (Failure { own_conflict: true, ..plain }, NotIdempotent),
        (Failure { inner_gave_up: true, ..plain }, InnerGaveUp),
        (Failure { body_lost: true, ..plain }, BodyNotReplayable),
        (Failure { hint: Some(ms(60_001)), ..plain }, RetryAfterTooLong),
    ] {
        assert_eq!(first_step(limits(), failure), Step::Stop(reason));
    }
    assert_eq!(
        first_step(Limits { max_retries: 0, ..limits() }, plain),
        Step::Stop(RetriesExhausted)
    );
    assert_eq!(
        first_step(Limits { deadline: Some(ms(150)), ..limits() }, plain),
        Step::Stop(Deadline)
    );
    assert_eq!(
        first_step(limits(), Failure { safety: Safety::Once, refused: true, ..plain }),
        Step::Retry
    );
}

#[test]
fn a_schedules_total_is_the_sum_of_its_waits() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..1000 {
        let initial_delay = ms(random.u64(..2000));
        let schedule = Schedule {
            initial_delay,
            multiplier: random.choice([1.0, 1.01, 1.5, 2.0, 10.0]).unwrap(),
            max_delay: initial_delay * random.u32(1..200),
            jitter: Jitter::None,
        };
        let waits = random.u64(..40);
        let sum: Duration = (0..waits).map(|earlier| schedule.delay(earlier, 0.0)).sum();
        assert!(schedule.total(waits).abs_diff(sum) < ms(1), "{schedule:?} {waits}");
    }
}

#[derive(Default)]
struct Wakes(AtomicU32);

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, SeqCst);
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Unborn,
    Sending,
    BackingOff { is_certain: bool },
    InLine,
    Ended,
}

/// A call as the loop would drive it: it acts only when woken, or at the time that it was given.
struct Caller {
    progress: Progress,
    phase: Phase,
    due: Instant,
    dropped_at: Option<Instant>,
    wakes: Arc<Wakes>,
    not_before: Instant,
    reason: Option<StopReason>,
}

struct World {
    random: fastrand::Rng,
    limits: Limits,
    budget: Arc<Budget>,
    callers: Vec<Caller>,
    now: Instant,
    /// Until then, attempts fail with this chance.
    trouble: (Instant, f64),
    strains: &'static [Strain],
}

impl World {
    fn new(seed: u64, trouble: Duration, strains: &'static [Strain]) -> Self {
        let (mut random, now) = (fastrand::Rng::with_seed(seed), Instant::now());
        let max_in_flight = (random.u8(..3) == 0).then(|| random.u32(1..20));
        let pacing = Pacing { pace: random.u8(..3) == 0, max_in_flight, ..limits().pacing };
        let budget = BudgetLimits {
            burst: random.u32(..20),
            max_waiting_calls: 10_000,
            max_held_responses: 1,
        };
        let spread = random.choice([1, 100, 3000]).unwrap();
        let callers = (0..random.choice([2, 10, 50, 400]).unwrap()).map(|_| {
            let due = now + ms(random.u64(..spread));
            Caller {
                progress: Progress::new(&limits(), None, due),
                phase: Phase::Unborn,
                due,
                dropped_at: (random.u8(..4) == 0).then(|| due + ms(random.u64(..3000))),
                wakes: Arc::default(),
                not_before: now,
                reason: None,
            }
        });
        Self {
            callers: callers.collect(),
            trouble: (now + trouble, random.choice([0.5, 0.9, 1.0]).unwrap()),
            limits: Limits { pacing, ..limits() },
            budget: Arc::new(Budget::new(budget)),
            random,
            now,
            strains,
        }
    }

    /// Runs until every call has ended, checking the limits at each step.
    fn run(&mut self) {
        for _ in 0..200_000 {
            let live = self.callers.iter().enumerate().filter(|(_, it)| it.phase != Phase::Ended);
            let next = live.map(|(index, it)| {
                let is_woken = it.phase == Phase::InLine && it.wakes.0.load(SeqCst) > 0;
                let due = if is_woken { self.now } else { it.due };
                (it.dropped_at.map_or(due, |dropped| due.min(dropped)), index)
            });
            let Some((when, index)) = next.min() else { return };
            self.now = self.now.max(when);
            self.act(index);
            let sending = self.callers.iter().filter(|it| it.phase == Phase::Sending).count();
            assert!(self.limits.pacing.max_in_flight.is_none_or(|most| sending <= most as usize));
        }
        panic!("the calls spin");
    }

    fn act(&mut self, index: usize) {
        let Self { random, limits, budget, now, trouble, .. } = self;
        let (caller, now, origin) = (&mut self.callers[index], *now, budget.origin("origin"));
        if caller.dropped_at.is_some_and(|when| when <= now) {
            (caller.progress, caller.phase) = (Progress::new(limits, None, now), Phase::Ended);
            return;
        }
        let step = match caller.phase {
            Phase::Unborn => {
                caller.progress = Progress::new(limits, Some(origin), now);
                if !limits.pacing.is_on() {
                    return caller.await_outcome(random, now);
                }
                Step::Queue
            }
            Phase::Sending if now < trouble.0 && random.f64() < trouble.1 => {
                let hint = (random.u8(..20) == 0).then(|| ms(random.u64(..1500)));
                caller.not_before = now + hint.unwrap_or_default();
                let failure = Failure {
                    hint,
                    strain: *random.choice(self.strains).unwrap(),
                    ..Failure::default()
                };
                caller.progress.after_failure(limits, &failure, Some(origin), random.f64(), now)
            }
            Phase::Sending => {
                caller.progress.credit(origin, None, now);
                caller.progress.after_final(true, false)
            }
            Phase::BackingOff { is_certain: true } => return caller.send(limits, random, now),
            _ => {
                caller.wakes.0.store(0, SeqCst);
                match caller.progress.ask_for_turn(
                    limits,
                    &Waker::from(Arc::clone(&caller.wakes)),
                    now,
                ) {
                    Turn::Go => return caller.send(limits, random, now),
                    Turn::Wait(until) => {
                        assert!(until > now);
                        return (caller.phase, caller.due) = (Phase::InLine, until);
                    }
                    Turn::Stop(reason, _) => Step::Stop(reason),
                }
            }
        };
        caller.due = caller.progress.backoff_ends();
        caller.phase = Phase::BackingOff { is_certain: step == Step::Retry };
        if let Step::Stop(reason) = step {
            caller.progress.end(reason, None);
            (caller.phase, caller.reason) = (Phase::Ended, Some(reason));
        }
    }
}

impl Caller {
    fn send(&mut self, limits: &Limits, random: &mut fastrand::Rng, now: Instant) {
        assert!(now >= self.not_before, "a retry came before its hint");
        assert!(u64::from(self.progress.attempts()) <= limits.max_retries);
        self.progress.begin_attempt(now);
        self.await_outcome(random, now);
    }

    fn await_outcome(&mut self, random: &mut fastrand::Rng, now: Instant) {
        // A wake that came now would be a second one for the same turn.
        self.wakes = Arc::default();
        (self.phase, self.due) = (Phase::Sending, now + ms(random.u64(1..30)));
    }
}

const EVERY_STRAIN: [Strain; 4] = [Strain::Light, Strain::Throttled, Strain::Slow, Strain::Silent];

/// A lost wake would leave a call in the line until its own limit, a minute or more away.
#[test]
fn after_a_blip_every_call_goes_through_soon() {
    for seed in 0..120 {
        let strains = if seed % 2 == 0 { &EVERY_STRAIN[..1] } else { &EVERY_STRAIN[..] };
        let mut world = World::new(seed, ms(1000), strains);
        let start = world.now;
        world.run();
        for caller in &world.callers {
            assert!(
                caller.reason.is_none_or(|reason| reason == StopReason::Success),
                "seed {seed}"
            );
            assert_eq!(Arc::strong_count(&caller.wakes), 1, "seed {seed}: a waker was kept");
        }
        assert!(world.now - start < ms(50_000), "seed {seed}: {:?}", world.now - start);
    }
}

#[test]
fn in_an_outage_every_call_ends_and_the_line_is_let_go() {
    for seed in 0..60 {
        let mut world = World::new(seed, ms(10_000_000), &EVERY_STRAIN);
        let start = world.now;
        world.run();
        let longest = if world.limits.pacing.is_on() { ms(320_000) } else { ms(80_000) };
        assert!(world.now - start < longest, "seed {seed}: {:?}", world.now - start);
        let much_later = world.now + ms(100_000);
        assert!(world.budget.origin("origin").enter_existing(much_later).is_none(), "seed {seed}");
    }
}

/// Calls that each failed once and now ask for a turn, with what each was told.
fn crowd(budget: &Arc<Budget>, calls: usize, now: Instant) -> Vec<(Progress, Arc<Wakes>, Turn)> {
    let mut failed: Vec<_> = (0..calls).map(|_| Progress::new(&limits(), None, now)).collect();
    for progress in &mut failed {
        let failure = Failure { strain: Strain::Silent, ..Failure::default() };
        progress.after_failure(&limits(), &failure, Some(budget.origin("origin")), 0.0, now);
    }
    let ask = |mut progress: Progress| {
        let wakes = Arc::<Wakes>::default();
        let turn = progress.ask_for_turn(&limits(), &Arc::clone(&wakes).into(), now + ms(100));
        (progress, wakes, turn)
    };
    failed.into_iter().map(ask).collect()
}

fn budget(burst: u32) -> Arc<Budget> {
    Arc::new(Budget::new(BudgetLimits { burst, max_waiting_calls: 10_000, max_held_responses: 1 }))
}

#[test]
fn at_most_256_retries_are_in_flight() {
    let crowd = crowd(&budget(1000), 1000, Instant::now());
    assert_eq!(crowd.iter().filter(|(.., turn)| *turn == Turn::Go).count(), 256);
}

#[test]
fn a_turn_wakes_one_call_once_and_passes_on_if_it_is_dropped() {
    let (budget, now) = (budget(1000), Instant::now());
    let mut crowd = crowd(&budget, 260, now);
    let wakes = |crowd: &[(Progress, Arc<Wakes>, Turn)]| -> Vec<_> {
        crowd[256..].iter().map(|(_, wakes, _)| wakes.0.load(SeqCst)).collect()
    };
    crowd[0].0.credit(budget.origin("origin"), None, now + ms(110));
    assert_eq!(wakes(&crowd), [1, 0, 0, 0]);
    crowd.remove(256);
    assert_eq!(wakes(&crowd), [1, 0, 0]);
    assert_eq!(crowd[256].0.ask_for_turn(&limits(), Waker::noop(), now + ms(110)), Turn::Go);
    assert_eq!(wakes(&crowd), [1, 0, 0]);
}
