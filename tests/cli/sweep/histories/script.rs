//! What happens in a history, all drawn from its seed beforehand.

use fastrand::Rng;
use lab::Retention;

use super::scene::{Scene, Start};

/// A run that takes up another's work has fewer writes left.
const LATER_WRITES: usize = 10;

pub struct Script {
    pub scene: Scene,
    pub attempts: Vec<Attempt>,
}

/// One run of the plugin.
pub struct Attempt {
    pub command: Command,
    /// In the order of their writes.
    pub events: Vec<Event>,
    /// What someone does once it has ended.
    pub afterwards: Option<Act>,
}

#[derive(Clone, Copy)]
pub enum Command {
    Same,
    Resume,
    Abort,
}

pub struct Event {
    /// Counts the run's writes from 0.
    pub write: usize,
    pub moment: Moment,
    pub what: What,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    /// The write waits in the proxy.
    Before,
    /// The server has answered, and the process has yet to hear.
    After,
}

pub enum What {
    Kill,
    LoseAnswer,
    Refuse(u16),
    Interrupt,
    /// The process is stopped for as long as this other run takes.
    Suspend(Attempt),
    /// The process keeps its lease while this other run tries.
    SecondRun(Attempt),
    Act(Act),
}

/// What someone other than the plugin does. A replica is given by its ordinal.
#[derive(Clone, Copy, Debug)]
pub enum Act {
    Scale(u32),
    DeletePod(u32),
    /// A debug pod mounts the replica's claim, and stays.
    Debug(u32),
    /// The same, and it is deleted at once.
    DebugBriefly(u32),
    EndDebugging,
    /// A Job's pod writes to the replica's claim, completes, and is deleted.
    RunJob(u32),
    /// From now on, the pods on the replica's disk take seconds to stop, and write until they do.
    SlowKubelet(u32),
}

impl Script {
    pub fn draw(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let start = Start::ALL[(seed % Start::ALL.len() as u64) as usize];
        let may_have_two = !start.is_idle() && !start.is_rollback();
        let scene = Scene {
            start,
            replicas: if may_have_two && rng.u8(..4) == 0 { 2 } else { 1 },
            // Under `Delete`, a replica that is scaled down has no claim to rebind.
            when_scaled: if rng.bool() && !start.is_idle() { Retention::Delete } else { Retention::Retain },
        };
        let events = rng.usize(1..=4);
        let mut attempts = vec![Attempt::draw(rng, Command::Same, events, start.writes(), What::draw)];
        for _ in 0..rng.usize(..=2) {
            let (command, events) = (Command::draw(rng), rng.usize(1..=2));
            attempts.push(Attempt::draw(rng, command, events, LATER_WRITES, What::draw));
        }
        Self { scene, attempts }
    }
}

impl Attempt {
    fn draw(
        rng: &mut Rng,
        command: Command,
        events: usize,
        writes: usize,
        what: fn(&mut Rng) -> What,
    ) -> Self {
        let mut places: Vec<_> = (0..writes).collect();
        rng.shuffle(&mut places);
        places.truncate(events);
        places.sort_unstable();
        let mut whats: Vec<_> = (0..events).map(|_| what(rng)).collect();
        // Nothing that follows a kill would happen.
        whats.sort_by_key(|what| matches!(what, What::Kill));
        let event =
            |(write, what)| Event { write, moment: [Moment::Before, Moment::After][rng.usize(..2)], what };
        let events = places.into_iter().zip(whats).map(event).collect();
        Self { command, events, afterwards: rng.bool().then(|| Act::draw(rng)) }
    }

    /// A run within another one, which has none within itself.
    fn draw_inner(rng: &mut Rng) -> Self {
        let (command, events) = (Command::draw(rng), rng.usize(..=2));
        Self::draw(rng, command, events, LATER_WRITES, What::draw_plain)
    }
}

impl Command {
    fn draw(rng: &mut Rng) -> Self {
        [Self::Same, Self::Same, Self::Resume, Self::Resume, Self::Abort][rng.usize(..5)]
    }
}

impl What {
    fn draw(rng: &mut Rng) -> Self {
        match rng.u8(..16) {
            0..2 => Self::Suspend(Attempt::draw_inner(rng)),
            2 => Self::SecondRun(Attempt::draw_inner(rng)),
            _ => Self::draw_plain(rng),
        }
    }

    fn draw_plain(rng: &mut Rng) -> Self {
        match rng.u8(..13) {
            0..4 => Self::Kill,
            4 => Self::LoseAnswer,
            5 => Self::Refuse([403, 409, 429, 500][rng.usize(..4)]),
            6 => Self::Interrupt,
            _ => Self::Act(Act::draw(rng)),
        }
    }
}

impl Act {
    fn draw(rng: &mut Rng) -> Self {
        // Every operation is about the first replica, and the second may not exist.
        let ordinal = u32::from(rng.u8(..5) == 0);
        match rng.u8(..15) {
            0..5 => Self::Scale(rng.u32(..=2)),
            5..7 => Self::DeletePod(ordinal),
            7 => Self::Debug(ordinal),
            8..10 => Self::DebugBriefly(ordinal),
            10..12 => Self::RunJob(ordinal),
            12..14 => Self::SlowKubelet(ordinal),
            _ => Self::EndDebugging,
        }
    }
}
