//! What came of a scenario.

use super::scenario::Scenario;
use super::simulation::figures::mean;
use super::simulation::traffic::{Call, Traffic};

pub struct Run {
    pub scenario: Scenario,
    pub calls: Vec<Call>,
    /// When each attempt reached the server.
    pub attempts: Vec<f64>,
}

impl Run {
    pub fn calls_in_fault(&self) -> impl Iterator<Item = &Call> {
        self.calls.iter().filter(|call| self.scenario.fault_window().contains(&call.began))
    }

    fn attempts_in_fault(&self) -> f64 {
        self.attempts.iter().filter(|at| self.scenario.fault_window().contains(at)).count() as f64
    }

    /// Attempts per call, during the fault.
    pub fn load(&self) -> f64 {
        self.attempts_in_fault() / self.calls_in_fault().count() as f64
    }

    /// Retries a second, during the fault.
    pub fn added_attempts(&self) -> f64 {
        (self.attempts_in_fault() - self.calls_in_fault().count() as f64) / self.scenario.seconds
    }

    /// The percentage of the calls begun during the fault that succeeded.
    pub fn saved(&self) -> f64 {
        100.0 * mean(self.calls_in_fault().map(|call| f64::from(call.succeeded)))
    }

    /// Milliseconds from the end of the fault to the end of each call that outlasted it and was
    /// saved.
    pub fn lateness(&self) -> impl Iterator<Item = f64> {
        let back = self.scenario.fault_window().end;
        self.calls_in_fault()
            .filter(move |call| call.succeeded && call.ended > back)
            .map(move |call| 1e3 * (call.ended - back))
    }

    /// How many calls failed although they began after the fault.
    pub fn later_calls_lost(&self) -> f64 {
        let back = self.scenario.fault_window().end;
        self.calls.iter().filter(|call| call.began >= back && !call.succeeded).count() as f64
    }

    pub fn longest_call(&self) -> f64 {
        self.calls.iter().map(|call| call.ended - call.began).fold(0.0, f64::max)
    }

    /// When the first retry arrived, for calls that all began at once.
    pub fn first_retry(&self) -> f64 {
        self.attempts.get(self.calls.len()).copied().unwrap_or(f64::INFINITY)
    }

    pub fn failures_per_worker(&self) -> f64 {
        let Traffic::Workers(count) = self.scenario.traffic else { return f64::NAN };
        self.calls.iter().filter(|call| !call.succeeded).count() as f64 / count as f64
    }

    /// Seconds from the end of the fault until goodput stays over 80% of the calls offered.
    /// Infinite if that has not happened well before the traffic ends.
    pub fn recovery(&self) -> f64 {
        let (offered, goodput) =
            (self.per_second(self.calls.iter().map(|call| call.began)), self.goodput());
        let recovered = offered
            .iter()
            .zip(&goodput)
            .rposition(|(offered, good)| *good < 0.8 * offered)
            .map_or(0, |last| last + 1);
        if recovered + 5 > offered.len() {
            f64::INFINITY
        } else {
            (recovered as f64 - self.scenario.fault_window().end).max(0.0)
        }
    }

    /// Successful calls in each second.
    pub fn goodput(&self) -> Vec<f64> {
        self.per_second(self.calls.iter().filter(|call| call.succeeded).map(|call| call.ended))
    }

    pub fn per_second(&self, events: impl Iterator<Item = f64>) -> Vec<f64> {
        let mut counts = vec![0.0; self.scenario.end() as usize];
        for at in events {
            if let Some(count) = counts.get_mut(at as usize) {
                *count += 1.0;
            }
        }
        counts
    }
}
