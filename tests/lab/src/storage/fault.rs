//! The StorageClass parameters that choose a disk's faults, and the errors that result.

use std::{
    collections::HashMap,
    fmt,
    time::{Duration, Instant},
};

use tonic::Code;

use crate::size::{self, MI, Quantity};

/// A driver's refusal.
#[derive(Clone, Debug)]
pub(crate) struct Fault {
    pub code: Code,
    pub message: String,
}

impl Fault {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    pub fn invalid_parameter(key: &str, value: &str) -> Self {
        Self::new(Code::InvalidArgument, format!("invalid parameter {key}={value}"))
    }

    /// As gRPC for Go spells it.
    pub fn code_name(&self) -> String {
        format!("{:?}", self.code).replace("Cancelled", "Canceled")
    }

    /// Whether the caller may take it that the backend is no longer working on the request.
    pub fn is_final(&self) -> bool {
        use Code::*;
        !matches!(self.code, Cancelled | DeadlineExceeded | Unavailable | ResourceExhausted | Aborted)
    }

    /// Whether asking for the same size again is pointless.
    pub fn is_infeasible(&self) -> bool {
        matches!(self.code, Code::InvalidArgument | Code::OutOfRange | Code::NotFound)
    }

    pub fn is_in_use(&self) -> bool {
        self.code == Code::FailedPrecondition
    }
}

/// As gRPC for Go prints it, which is how it reaches events and conditions.
impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "rpc error: code = {} desc = {}", self.code_name(), self.message)
    }
}

impl std::error::Error for Fault {}

/// An error that passes, after so many attempts and so much time.
#[derive(Clone, Debug)]
pub(crate) struct Failures {
    left: u64,
    time: Duration,
    /// The time runs from the first attempt.
    since: Option<Instant>,
    fault: Fault,
}

impl Failures {
    pub fn attempt(&mut self) -> Result<(), Fault> {
        let is_early = self.since.get_or_insert_with(Instant::now).elapsed() < self.time;
        let fails = is_early || self.left > 0;
        self.left = self.left.saturating_sub(1);
        if fails { Err(self.fault.clone()) } else { Ok(()) }
    }
}

/// [`crate::Namespace::class`] describes each.
#[derive(Clone, Debug)]
pub(crate) struct Parameters {
    pub max_size: Option<u64>,
    pub max_size_code: Code,
    pub round_to: u64,
    pub offline: bool,
    pub offline_code: Code,
    pub offline_message: Option<String>,
    pub failures: Failures,
    pub detach_time: Duration,
    pub expand_time: Duration,
    pub stop_time: Duration,
    pub node_step: bool,
    pub node_code: Option<Code>,
    pub pool: String,
    pub room: HashMap<String, u64>,
    pub full_code: Code,
    pub provision_code: Code,
}

impl Parameters {
    /// No faults. Unless it names a pool, a class has one of its own.
    pub fn new(class: &str) -> Self {
        Self {
            max_size: None,
            max_size_code: Code::OutOfRange,
            round_to: MI,
            offline: false,
            offline_code: Code::FailedPrecondition,
            offline_message: None,
            failures: Failures {
                left: 0,
                time: Duration::ZERO,
                since: None,
                fault: Fault::new(Code::Internal, "try again"),
            },
            detach_time: Duration::ZERO,
            expand_time: Duration::ZERO,
            stop_time: Duration::ZERO,
            node_step: true,
            node_code: None,
            pool: class.to_owned(),
            room: HashMap::new(),
            full_code: Code::ResourceExhausted,
            provision_code: Code::ResourceExhausted,
        }
    }

    /// Refuses what it does not know: a misspelled fault would otherwise let a test pass.
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), Fault> {
        let mut apply = || {
            match key {
                "maxSize" => self.max_size = Some(size::parse(value)?),
                "maxSizeCode" => self.max_size_code = code(value)?,
                "roundTo" => self.round_to = size::parse(value).filter(|unit| *unit > 0)?,
                "offline" => self.offline = value.parse().ok()?,
                "offlineCode" => self.offline_code = code(value)?,
                "offlineMessage" => self.offline_message = Some(value.to_owned()),
                "failures" if value == "always" => self.failures.left = u64::MAX,
                "failures" => self.failures.left = value.parse().ok()?,
                "failureSeconds" => (self.failures.time, self.failures.since) = (seconds(value)?, None),
                "failureCode" => self.failures.fault.code = code(value)?,
                "failureMessage" => self.failures.fault.message = value.to_owned(),
                "detachSeconds" => self.detach_time = seconds(value)?,
                "expandSeconds" => self.expand_time = seconds(value)?,
                "stopSeconds" => self.stop_time = seconds(value)?,
                // The provisioner reads this one.
                "subDir" => {}
                "nodeStep" => self.node_step = value.parse().ok()?,
                "nodeCode" => self.node_code = Some(code(value)?).filter(|code| *code != Code::Ok),
                "pool" => self.pool = value.to_owned(),
                "fullCode" => self.full_code = code(value)?,
                "provisionCode" => self.provision_code = code(value)?,
                // These are for the sidecars, which keep them from the driver.
                _ if key.starts_with("csi.storage.k8s.io/") => {}
                _ => drop(self.room.insert(key.strip_prefix("room.")?.to_owned(), size::parse(value)?)),
            }
            Some(())
        };
        apply().ok_or_else(|| Fault::invalid_parameter(key, value))
    }

    pub fn rounded(&self, wanted: u64) -> u64 {
        wanted.div_ceil(self.round_to).saturating_mul(self.round_to)
    }

    pub fn check_size(&self, wanted: u64) -> Result<(), Fault> {
        match self.max_size {
            Some(limit) if wanted > limit => Err(Fault::new(
                self.max_size_code,
                format!("requested size is above the maximum of {}", Quantity::binary(limit).text),
            )),
            _ => Ok(()),
        }
    }
}

pub(super) fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.parse().ok()?).ok()
}

/// Reads a gRPC code such as `OUT_OF_RANGE`.
pub(super) fn code(name: &str) -> Option<Code> {
    let name = name.replace('_', "");
    (0..=16).map(Code::from_i32).find(|code| format!("{code:?}").eq_ignore_ascii_case(&name))
}
