//! Shows progress on stderr: bars in a terminal, and plain lines anywhere else.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{HumanBytes, MultiProgress, ProgressBar, ProgressStyle};

use super::page::{Stream, is_dumb};
use crate::copy_pods::CopyProgress;
use crate::diagnose::expansion::state::ExpansionState;
use crate::k8s::target::Workload;
use crate::plan::Plan;
use crate::plan::outcome::ClaimReport;
use crate::plan::step::{Edit, Step};
use crate::steps::observer::Observer;
use crate::text::clean::clean;
use crate::text::note::time_in_words;

/// More bars than this would scroll the plan off a small terminal.
const MOST_BARS: usize = 12;
/// A bar shows four stages: requested, volume growing, filesystem growing, done.
const STAGES: u64 = 4;
/// A wait is mentioned once it is noticeable, and again often enough to show life in a CI log.
const NOTICEABLE: Duration = Duration::from_secs(2);
const REMINDER: Duration = Duration::from_secs(10);

type ClaimKey = (String, String);

pub(crate) struct ProgressDisplay {
    bars: Option<Bars>,
    is_multi_namespace: bool,
    displayed: Mutex<Displayed>,
}

#[derive(Default)]
struct Displayed {
    states: BTreeMap<ClaimKey, ExpansionState>,
    waits: BTreeMap<Workload, Wait>,
    /// When the progress of each copy was last written to a log.
    copies: BTreeMap<ClaimKey, Instant>,
}

struct Wait {
    what: String,
    since: Instant,
    mention_at: Instant,
}

struct Bars {
    all: MultiProgress,
    by_claim: BTreeMap<ClaimKey, ProgressBar>,
    summary: Option<ProgressBar>,
    status: ProgressBar,
}

impl ProgressDisplay {
    pub(crate) fn new(plans: &[Plan]) -> Self {
        let claims = plans.iter().flat_map(|plan| {
            let claims = plan.goal().into_iter().flat_map(|goal| goal.active_claims());
            claims.map(|claim| (plan.workload.namespace.clone(), claim.name.clone()))
        });
        let is_animated = Stream::Stderr.is_terminal() && !is_dumb();
        Self {
            bars: is_animated.then(|| Bars::new(claims.collect())),
            is_multi_namespace: plans
                .windows(2)
                .any(|pair| pair[0].workload.namespace != pair[1].workload.namespace),
            displayed: Mutex::default(),
        }
    }

    /// Keeps long waits visible. The future never ends, so the caller drops it when the run ends.
    pub(crate) async fn tick(&self) -> Infallible {
        loop {
            tokio::time::sleep(Duration::from_millis(100)).await;
            let (mut displayed, now) = (self.displayed(), Instant::now());
            let words =
                |wait: &Wait| format!("waiting for {}, {}s so far", wait.what, (now - wait.since).as_secs());
            if let Some(bars) = &self.bars {
                let longest = displayed
                    .waits
                    .values()
                    .min_by_key(|wait| wait.since)
                    .filter(|wait| now >= wait.mention_at);
                bars.status.set_message(longest.map(|wait| clean(&words(wait))).unwrap_or_default());
                bars.status.tick();
                continue;
            }
            for (workload, wait) in displayed.waits.iter_mut().filter(|(_, wait)| now >= wait.mention_at) {
                self.say_of(workload, &words(wait));
                wait.mention_at = now + REMINDER;
            }
        }
    }

    pub(crate) fn say(&self, text: &str) {
        let print = || Stream::Stderr.print(&(clean(text) + "\n"));
        match &self.bars {
            Some(bars) => bars.all.suspend(print),
            None => print(),
        }
    }

    pub(crate) fn clear(&self) {
        if let Some(bars) = &self.bars {
            bars.by_claim
                .values()
                .chain(&bars.summary)
                .chain([&bars.status])
                .for_each(ProgressBar::finish_and_clear);
        }
    }

    fn say_of(&self, workload: &Workload, text: &str) {
        if self.is_multi_namespace {
            self.say(&format!("[{}] {text}", workload.namespace))
        } else {
            self.say(text)
        }
    }

    fn displayed(&self) -> MutexGuard<'_, Displayed> {
        self.displayed.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Observer for ProgressDisplay {
    fn did(&self, workload: &Workload, step: &Step) {
        self.displayed().waits.remove(workload);
        let is_on_a_bar = self.bars.is_some()
            && matches!(step, Step::Edit { edit: Edit::Request(_), .. } | Step::Wake { .. });
        if !is_on_a_bar {
            self.say_of(workload, &step.to_string());
        }
    }

    fn tell(&self, workload: &Workload, text: &str) {
        self.say_of(workload, text);
    }

    fn waiting(&self, workload: &Workload, what: &str) {
        let (mut displayed, now) = (self.displayed(), Instant::now());
        let new = Wait { what: String::new(), since: now, mention_at: now + NOTICEABLE };
        what.clone_into(&mut displayed.waits.entry(workload.clone()).or_insert(new).what);
    }

    fn claims(&self, workload: &Workload, claims: &[ClaimReport]) {
        let mut displayed = self.displayed();
        for report in claims
            .iter()
            .filter(|report| report.is_started() && !(report.is_behind && report.state.is_error()))
        {
            let key = (workload.namespace.clone(), report.claim.clone());
            if displayed.states.insert(key.clone(), report.state) == Some(report.state) {
                continue;
            }
            match &self.bars {
                Some(bars) => bars.show(
                    &key,
                    report,
                    displayed.states.values().filter(|state| state.is_at_rest()).count(),
                ),
                // A line for this state would only repeat the line about the request.
                None if report.state == ExpansionState::Unanswered => {}
                None => self.say_of(workload, &format!("pvc/{}: {}", report.claim, report.in_words())),
            }
        }
    }

    fn copied(&self, workload: &Workload, claim: &str, progress: &CopyProgress) {
        let key = (workload.namespace.clone(), claim.to_owned());
        let words = in_words(progress);
        if let Some(bars) = &self.bars {
            let bar = bars.by_claim.get(&key).unwrap_or(&bars.status);
            bar.set_length(progress.total.max(1));
            bar.set_position(progress.bytes);
            return bar.set_message(words);
        }
        let mut displayed = self.displayed();
        if displayed.copies.get(&key).is_none_or(|last| last.elapsed() >= REMINDER) {
            displayed.copies.insert(key, Instant::now());
            self.say_of(workload, &format!("pvc/{claim}: {words}"));
        }
    }

    fn ended(&self, workload: &Workload) {
        self.displayed().waits.remove(workload);
    }
}

fn in_words(progress: &CopyProgress) -> String {
    let [bytes, total] = [progress.bytes, progress.total].map(HumanBytes);
    if progress.work == 0 {
        "counting the files".into()
    } else if progress.bytes == progress.total {
        format!("{total} copied, now checking it and copying what has changed")
    } else if let Some((rate, left)) = progress.bytes_per_second.zip(progress.left()) {
        format!("{bytes} of {total} copied, at {}/s, about {} left", HumanBytes(rate), time_in_words(left))
    } else {
        format!("{bytes} of {total} copied")
    }
}

impl Bars {
    fn new(claims: Vec<ClaimKey>) -> Self {
        let all = MultiProgress::new();
        let bar = |length: u64, template: &str| {
            let style =
                ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
            all.add(ProgressBar::new(length).with_style(style.progress_chars("=> ")))
        };
        let (mut by_claim, mut summary) = (BTreeMap::new(), None);
        if claims.len() > MOST_BARS {
            summary = Some(bar(claims.len() as u64, "[{bar:32}] {pos} of {len} claims"));
        } else {
            let width = claims.iter().map(|(_, name)| name.len()).max().unwrap_or(0);
            for key in claims {
                let bar = bar(STAGES, "{prefix} [{bar:16}] {wide_msg}");
                bar.set_prefix(clean(&format!("{:width$}", key.1)));
                bar.set_message("waiting its turn");
                by_claim.insert(key, bar);
            }
        }
        let status = bar(0, "{spinner} {wide_msg}");
        Self { all, by_claim, summary, status }
    }

    fn show(&self, key: &ClaimKey, report: &ClaimReport, finished: usize) {
        if let Some(summary) = &self.summary {
            summary.set_position(finished as u64);
        }
        if let Some(bar) = self.by_claim.get(key) {
            bar.set_position(match report.state {
                state if state.is_at_rest() => STAGES,
                ExpansionState::GrowingFilesystem | ExpansionState::NodeFailed => 3,
                ExpansionState::Unbound | ExpansionState::Unanswered => 1,
                _ => 2,
            });
            bar.set_message(report.in_words());
        }
    }
}
