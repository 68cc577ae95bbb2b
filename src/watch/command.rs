//! The `kubectl volume watch` command.

use std::net::IpAddr;
use std::time::Duration;

use super::install;
use super::settings::{Allowance, Settings};
use crate::command::args::{LeaseArgs, duration};
use crate::command::exit::{Exit, Failure};
use crate::command::signals;
use crate::connect::{self, ConnectFlags};
use crate::plan::UsageError;
use crate::render::page::{KubeContext, Page, Stream, Tone};
use crate::text::name::is_valid_namespace;
use crate::text::yaml;
use crate::usage::prometheus::PrometheusArgs;
use crate::watch;

/// Do the same jobs unattended, for workloads that ask by annotation
///
/// kubectl-volume.io/size on a StatefulSet keeps its claims at least that large, and
/// kubectl-volume.io/autogrow grows them as they fill.
/// kubectl-volume.io/allow on a StatefulSet or a pod consents to more, within --allow. Every other
/// problem is only reported, as an event.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  # See what it would do in this namespace
  kubectl volume watch --dry-run

  # Install it, and let a manifest's new size resize the volumes
  kubectl volume watch -A --admission --print-manifests --image IMAGE \\
    | kubectl apply -f -

  # Run it here, with its journals in namespace ops
  kubectl volume watch -A --allow recover,rollback --home ops")]
pub(crate) struct WatchArgs {
    /// Watch every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// What workloads may ask for, with the annotations kubectl-volume.io/allow and autogrow
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    allow: Vec<Allowance>,
    /// Serve the webhook that accepts a new size in volumeClaimTemplates
    #[arg(long, conflicts_with = "dry_run")]
    admission: bool,
    /// Only report, in the log and as events
    #[arg(long)]
    dry_run: bool,
    /// Print the manifests that install it with these flags, and exit
    #[arg(long, requires = "image")]
    print_manifests: bool,
    /// The container image for --print-manifests
    #[arg(long, requires = "print_manifests", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    image: Option<String>,
    /// The namespace in which watch mode stores its unfinished operations [default: kubectl-volume with -A,
    /// or else kubectl-volume-NAMESPACE]
    #[arg(long, value_name = "NAMESPACE")]
    home: Option<String>,
    /// How long to wait before a stuck pod is rolled back, or a waiting claim is reported
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration)]
    grace: Duration,
    /// How long a set must be Ready after a deploy before its template is changed
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration)]
    settle: Duration,
    /// The time within which --allow autogrow notices a full volume
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = duration)]
    usage_interval: Duration,
    #[command(flatten)]
    prometheus_args: PrometheusArgs,
    /// The address to listen on
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    address: IpAddr,
    /// The port of /healthz, /readyz and /metrics; 0 takes a free one
    #[arg(long, default_value_t = 8080)]
    port: u16,
    /// The port of the webhook
    #[arg(long, value_name = "PORT", default_value_t = 8443)]
    admission_port: u16,
    #[command(flatten)]
    leasing: LeaseArgs,
}

pub(crate) async fn run(flags: &ConnectFlags, args: &WatchArgs) -> Exit {
    let work = async {
        if let Some(image) = &args.image {
            // Printing the manifests needs no kubeconfig, except to find the default namespace.
            let namespace = match &flags.namespace {
                None if !args.all_namespaces => connect::connect(flags).await?.namespace,
                given => given.clone().unwrap_or_default(),
            };
            let settings = args.settings(&namespace)?;
            let prometheus = install::PrometheusAccess::of(&settings)?;
            let mut page = Page::on(Stream::Stderr);
            if let Some(warning) = settings.home_warning() {
                page.labelled(Tone::Caution, "Warning", &warning);
            }
            if let Some(note) = prometheus.note() {
                page.note(Tone::Caution, "Notice", &note, &KubeContext::default(), &settings.home());
            }
            Stream::Stderr.print(page.text());
            let manifests = install::manifests(&settings, image, &prometheus);
            let documents: anyhow::Result<Vec<_>> = manifests.iter().map(yaml::to_string).collect();
            Stream::Stdout.print(&documents?.join("---\n"));
            return Ok(());
        }
        let connection = connect::connect(flags).await?;
        let settings = args.settings(&connection.namespace)?;
        start_logging();
        Ok(watch::run(&connection, settings, signals::listen()?).await?)
    };
    let outcome: Result<(), Failure> = work.await;
    match outcome {
        Ok(()) => Exit::Done,
        Err(failure) => failure.print(&KubeContext::default()),
    }
}

impl WatchArgs {
    fn settings(&self, namespace: &str) -> Result<Settings, UsageError> {
        let namespace = (!self.all_namespaces).then(|| namespace.to_owned());
        if let Some(name) = namespace.iter().chain(&self.home).find(|name| !is_valid_namespace(name)) {
            return Err(UsageError(format!("{name:?} is not a valid namespace")));
        }
        Ok(Settings {
            namespace,
            chosen_home: self.home.clone(),
            allowed: self.allow.iter().copied().collect(),
            has_admission: self.admission,
            is_report_only: self.dry_run,
            grace: self.grace,
            settle: self.settle,
            prometheus: self.prometheus_args.server(),
            usage_interval: self.usage_interval.max(Duration::from_secs(1)),
            lease_duration: self.leasing.duration(),
            address: self.address,
            port: self.port,
            admission_port: self.admission_port,
        })
    }
}

/// Logs plain text if stderr is a terminal, and JSON otherwise.
fn start_logging() {
    use tracing_subscriber::filter::{LevelFilter, Targets};
    use tracing_subscriber::prelude::*;
    // Only this crate's messages are logged. The libraries' warnings repeat them less clearly.
    let own = Targets::new().with_target(env!("CARGO_CRATE_NAME"), LevelFilter::INFO);
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    let lines = if Stream::Stderr.is_terminal() {
        lines.boxed()
    } else {
        lines.json().flatten_event(true).with_current_span(false).with_span_list(false).boxed()
    };
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(lines).with(own));
}
