//! The command line of the mover, and the files through which it is asked and answers.

use std::fs;
use std::io::{self, Write};
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use clap::{Args, Parser};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use super::copy::Copy;
use super::error::{Context, Result};
use super::meter::Meter;
use super::network::{self, RemoteSource};
use super::path::{Name, TreePath};
use super::source::{LocalSource, Source};
use super::target_check::Target;
use super::tls;
use super::volume::Volume;
use crate::mover::report::{Failure, Outcome, PROTOCOL, Progress, Report};

/// The threads mostly wait for disks and the network, so there are more of them than cores.
const THREADS: usize = 8;
/// Removing a directory recurses once for each level below it. Only the pages that are used take memory.
const STACK: usize = 256 << 20;
/// The workload is down while the request for the last pass waits to be seen.
const POLL: Duration = Duration::from_millis(20);
/// A pass this short is not worth shortening.
const SHORT_PASS: Duration = Duration::from_secs(1);
/// The least rest between the passes that keep a finished copy fresh.
const REST: Duration = Duration::from_secs(5);

/// Copies a volume. `kubectl volume migrate` runs this in pods, and it is no public interface.
#[derive(Parser)]
enum Command {
    /// Make live passes, and a last pass on request
    Copy(CopyArgs),
    /// Serve a source to a mover on another node
    Send {
        #[arg(long)]
        source: PathBuf,
        #[arg(long)]
        address: IpAddr,
        #[arg(long)]
        port: u16,
        #[arg(long)]
        secret_file: PathBuf,
        #[arg(long)]
        report: PathBuf,
    },
    /// Only check that a target is empty and can be written to
    Check(TargetArgs),
    /// Succeed if a file exists
    Probe { file: PathBuf },
}

#[derive(Args)]
struct CopyArgs {
    #[arg(long, required_unless_present = "sender")]
    source: Option<PathBuf>,
    #[arg(long, conflicts_with = "source", requires = "secret_file")]
    sender: Option<SocketAddr>,
    #[arg(long)]
    secret_file: Option<PathBuf>,
    #[command(flatten)]
    target: TargetArgs,
    /// A file that asks for the last pass once it is not empty
    #[arg(long)]
    request: PathBuf,
    /// A directory in which the files `accepted` and `ready` appear
    #[arg(long)]
    signs: PathBuf,
}

#[derive(Args)]
struct TargetArgs {
    #[arg(long)]
    target: PathBuf,
    /// A word that only the movers of this copy have
    #[arg(long)]
    mark: String,
    #[arg(long)]
    may_overwrite: bool,
    #[arg(long)]
    report: PathBuf,
}

/// Runs `kubectl-volume mover PROTOCOL COMMAND...`.
pub(crate) fn main() -> ExitCode {
    if std::env::args_os().nth(2).is_none_or(|protocol| protocol != PROTOCOL) {
        eprintln!("This mover speaks only protocol {PROTOCOL}.");
        return ExitCode::from(2);
    }
    match Command::parse_from(std::env::args_os().skip(2)) {
        Command::Probe { file } if file.exists() => ExitCode::SUCCESS,
        Command::Probe { .. } => {
            // The text is for the event that a failing probe causes.
            println!("Still copying. This is not an error.");
            ExitCode::FAILURE
        }
        Command::Check(args) => run(&args.report, |_| args.open()?.check_alone().map(|()| Outcome::Checked)),
        Command::Copy(args) => run(&args.target.report, |reporter| args.copy(reporter)),
        Command::Send { source, address, port, secret_file, report } => run(&report, |_| {
            let tls = tls::sender(&fs::read(secret_file).map_err(internal)?).map_err(internal)?;
            let listener = TcpListener::bind((address, port)).map_err(internal)?;
            network::serve(&listener, &tls, &LocalSource::open(&source));
            Err(internal("the sender has stopped listening"))
        }),
    }
}

struct Reporter<'a> {
    file: &'a Path,
    report: Report,
}

impl Reporter<'_> {
    fn save(&self) -> Result<()> {
        fs::write(self.file, serde_json::to_vec(&self.report).map_err(internal)?).map_err(internal)
    }
}

fn run(file: &Path, work: impl FnOnce(&mut Reporter) -> Result<Outcome>) -> ExitCode {
    let mut reporter = Reporter { file, report: Report::default() };
    let outcome = prepare_process().and_then(|()| reporter.save()).and_then(|()| work(&mut reporter));
    reporter.report.outcome = Some(outcome.clone().unwrap_or_else(Outcome::Failed));
    match reporter.save().and(outcome) {
        Ok(_) => ExitCode::SUCCESS,
        Err(failure) => {
            eprintln!("{failure:?}");
            ExitCode::FAILURE
        }
    }
}

fn prepare_process() -> Result<()> {
    // The first process of a container ignores SIGTERM unless it has a handler. Ending at any moment is safe.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().map_err(internal)?;
    let mut terminate = runtime.block_on(async { signal(SignalKind::terminate()) }).map_err(internal)?;
    thread::spawn(move || {
        runtime.block_on(terminate.recv());
        std::process::exit(143);
    });
    let most_files = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most_files, maximum: most_files });
    rayon::ThreadPoolBuilder::new().num_threads(THREADS).stack_size(STACK).build_global().map_err(internal)
}

impl TargetArgs {
    fn open(&self) -> Result<Target> {
        let mark =
            Name::new(format!(".{}", self.mark).as_bytes()).ok_or_else(|| internal("the mark is no name"))?;
        let volume = Volume::open(&self.target).writing(&TreePath::TOP)?;
        Ok(Target { volume, mark, may_overwrite: self.may_overwrite })
    }
}

impl CopyArgs {
    fn open_source(&self) -> Result<Box<dyn Source>> {
        match (&self.source, self.sender, &self.secret_file) {
            (Some(path), ..) => Ok(Box::new(LocalSource::open(path)?)),
            (None, Some(address), Some(secret_file)) => {
                let tls = tls::receiver(&fs::read(secret_file).map_err(internal)?).map_err(internal)?;
                Ok(Box::new(RemoteSource::new(address, tls)))
            }
            _ => Err(internal("no source was named")),
        }
    }

    fn copy(&self, reporter: &mut Reporter) -> Result<Outcome> {
        let (source, target) = (self.open_source()?, self.target.open()?);
        let monitor = Monitor::start(self.request.clone());
        let mut copy = Copy::start(&*source, &target, &monitor.meter, || {
            reporter.report.is_target_accepted = true;
            reporter.save().and_then(|()| self.put_sign("accepted"))
        })?;
        let (mut previous, mut is_ready) = (Duration::MAX, false);
        while !monitor.is_asked() {
            let took = copy.live_pass(&monitor.request)?;
            is_ready |= has_stopped_shrinking(previous, took);
            previous = took;
            if is_ready && !monitor.is_asked() {
                monitor.meter.expect_last_pass(took);
                monitor.print_progress();
                self.put_sign("ready")?;
                // The workload may run for hours yet. More passes keep the last one as short as expected.
                monitor.rest(took.max(REST));
            }
        }
        copy.last_pass()?;
        monitor.print_progress();
        Ok(Outcome::Copied)
    }

    fn put_sign(&self, name: &str) -> Result<()> {
        fs::write(self.signs.join(name), "").map_err(internal)
    }
}

pub(super) fn has_stopped_shrinking(previous: Duration, took: Duration) -> bool {
    took < SHORT_PASS || took > previous / 5 * 4
}

/// Looks out for the request, and prints the progress.
struct Monitor {
    meter: Meter,
    request: AtomicBool,
    start: Instant,
}

impl Monitor {
    fn start(request: PathBuf) -> &'static Self {
        let is_asked = move || fs::metadata(&request).is_ok_and(|file| file.len() > 0);
        let monitor = Self { meter: Meter::default(), request: is_asked().into(), start: Instant::now() };
        let monitor = &*Box::leak(Box::new(monitor));
        thread::spawn(move || {
            while !is_asked() {
                thread::sleep(POLL);
            }
            monitor.request.store(true, Ordering::Relaxed);
        });
        thread::spawn(move || {
            loop {
                thread::sleep(Duration::from_secs(1));
                monitor.print_progress();
            }
        });
        monitor
    }

    fn is_asked(&self) -> bool {
        self.request.load(Ordering::Relaxed)
    }

    fn rest(&self, duration: Duration) {
        let start = Instant::now();
        while !self.is_asked() && start.elapsed() < duration {
            thread::sleep(POLL);
        }
    }

    fn print_progress(&self) {
        let progress = Progress { seconds: self.start.elapsed().as_secs(), ..self.meter.read() };
        // A log that cannot be written must not end the copy.
        if let Ok(line) = serde_json::to_string(&progress) {
            let _ = writeln!(io::stdout(), "{line}");
        }
    }
}

fn internal(cause: impl ToString) -> Failure {
    Failure::Internal(cause.to_string())
}
