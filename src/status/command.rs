//! The `kubectl volume status` command.

use std::collections::BTreeSet;

use k8s_openapi::jiff::Timestamp;

use super::input::StatusInput;
use super::render::{self, Columns};
use super::report::{SortKey, StatusReport};
use super::{merge, read, snapshots};
use crate::client::api::Api;
use crate::client::usage::{UsageQuery, UsageSource};
use crate::command::args::SelectorArgs;
use crate::command::exit::{Exit, Failure};
use crate::command::select::Selection;
use crate::command::words;
use crate::connect::{self, ConnectFlags};
use crate::plan::UsageError;
use crate::render::page::{KubeContext, Page, Stream, Tone};
use crate::status;
use crate::text::yaml;
use crate::usage::prometheus::PrometheusArgs;

/// Show the state of each claim, and what to do about any problem
///
/// It only reads, and the `view` role is enough. What you may not read is listed as not checked.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  # Every claim in the namespace
  kubectl volume status

  # One set, with pods and nodes
  kubectl volume status sts/db -o wide

  # Exit 3 if anything is broken
  kubectl volume status -A --problems

  # The fullest volumes first
  kubectl volume status --usage --sort-by=used")]
pub(crate) struct StatusArgs {
    /// sts/NAME, deploy/NAME, pvc/NAME, pod/NAME, or a StatefulSet's name
    #[arg(value_name = "TARGET")]
    words: Vec<String>,
    #[command(flatten)]
    selector_args: SelectorArgs,
    /// Show only problems and notices, and exit 3 if there is a problem
    #[arg(long)]
    problems: bool,
    /// Ask the kubelets for used space, which needs `get nodes/proxy`
    #[arg(long)]
    usage: bool,
    #[command(flatten)]
    prometheus_args: PrometheusArgs,
    /// Show only the claims of this StorageClass
    #[arg(long, value_name = "NAME")]
    class: Option<String>,
    /// Show only the claims that a pod on this node uses
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// Order the claims; `used` and `size` put the highest first
    #[arg(long, value_name = "KEY", default_value = "name")]
    sort_by: SortKey,
    /// Print more columns, one document, or only the claims' names
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<StatusFormat>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum StatusFormat {
    Wide,
    Json,
    Yaml,
    Name,
}

pub(crate) async fn run(flags: &ConnectFlags, args: &StatusArgs) -> Exit {
    let (mut place, mut report) = (KubeContext::default(), StatusReport::default());
    let work = async {
        let selection = args.selection()?;
        let connection = connect::connect(flags).await?;
        place = KubeContext { context: connection.context.clone(), flags: connection.repeat_flags.clone() };
        let api = Api::of(&connection);
        let api = if args.selector_args.all_namespaces { api } else { api.within(&connection.namespace) };
        let mut input = read::input(&api, &selection, args.usage).await?;
        report = args.report(&input);
        if args.usage {
            // The first report says which kubelets matter, and their figures make further findings.
            let shown = BTreeSet::from_iter(
                report.rows.iter().map(|row| (row.namespace.as_str(), row.name.as_str())),
            );
            let claims = input.chosen_claims();
            let query = UsageQuery::of(
                claims.filter(|(cluster, claim)| shown.contains(&(&cluster.namespace, claim.name()))),
            );
            let source = UsageSource::new(&connection, args.prometheus_args.server());
            let reading = source.figures(&query.mounts).await;
            input.usage.spaces = reading.usages.spaces;
            input.not_checked.extend(reading.not_read);
            report = args.report(&input);
        }
        if args.problems {
            report.keep_claims_with_findings();
        }
        if matches!(args.output, Some(StatusFormat::Wide | StatusFormat::Json | StatusFormat::Yaml)) {
            snapshots::add(&api, &mut report).await?;
        }
        report.sort(args.sort_by);
        args.show(&report, &place, api.namespace());
        if args.problems && report.has_problems() {
            Ok(Exit::Refused)
        } else if connection.warnings_are_fatal() {
            Err(Failure::warned())
        } else {
            Ok(Exit::Done)
        }
    };
    let ending = work.await;
    let exit = ending.as_ref().map_or_else(|failure| failure.print(&place), |exit| *exit);
    let error = ending.as_ref().err().map(|failure| &failure.note);
    let document = || render::document(&report, &place, exit.code(), error);
    match args.output {
        Some(StatusFormat::Json) => Stream::Stdout.print(&format!("{:#}\n", document())),
        Some(StatusFormat::Yaml) => Stream::Stdout.print(&yaml::to_string(&document()).unwrap_or_default()),
        _ => {}
    }
    exit
}

impl StatusArgs {
    fn report(&self, input: &StatusInput) -> StatusReport {
        let mut report = status::report(input, Timestamp::now());
        if self.class.is_some() || self.node.is_some() {
            report.keep_only(|row| {
                (self.class.is_none() || row.class == self.class)
                    && self.node.iter().all(|node| row.nodes.contains(node))
            });
            // Only a claim that is in use is on a node.
            let kept: BTreeSet<_> = report.rows.iter().map(|row| (&row.namespace, &row.name)).collect();
            report.waste.retain(|waste| match self.node {
                Some(_) => kept.contains(&(&waste.namespace, &waste.name)),
                None => waste.class == self.class,
            });
        }
        report
    }

    fn selection(&self) -> Result<Selection, UsageError> {
        if self.sort_by == SortKey::Used && !self.usage {
            return Err(UsageError("--sort-by=used needs --usage".into()));
        }
        if self.prometheus_args.server().is_some() && !self.usage {
            return Err(UsageError("--prometheus needs --usage".into()));
        }
        Selection::new(words::targets(&self.words)?, &self.selector_args)
    }

    /// Describes what was checked, so that "No problems found" does not seem to cover more than that.
    fn scope(&self, namespace: &str) -> String {
        let place =
            if namespace.is_empty() { "any namespace".into() } else { format!("namespace {namespace}") };
        let class = self.class.iter().map(|class| format!(", of class {class}"));
        let place: String = [place]
            .into_iter()
            .chain(class)
            .chain(self.node.iter().map(|node| format!(", on node {node}")))
            .collect();
        match self.selector_args.selector.clone().unwrap_or_else(|| self.words.join(" ")) {
            chosen if chosen.is_empty() => format!("in {place}"),
            chosen => format!("for {chosen} in {place}"),
        }
    }

    fn show_tables(&self, page: &mut Page, report: &StatusReport, namespace: &str) {
        if !report.rows.is_empty() {
            render::table(page, report, Columns { usage: self.usage, wide: self.output.is_some() });
        }
        render::waste(page, report, namespace.is_empty(), Timestamp::now());
        if !report.rows.is_empty() || !report.waste.is_empty() {
            render::total(page, report, self.usage);
        }
    }

    /// Prints the text formats. An empty `namespace` means all namespaces.
    fn show(&self, report: &StatusReport, place: &KubeContext, namespace: &str) {
        let (mut page, mut aside) = (Page::on(Stream::Stdout), Page::on(Stream::Stderr));
        let scope = self.scope(namespace);
        match self.output {
            Some(StatusFormat::Json | StatusFormat::Yaml) => return,
            Some(StatusFormat::Name) => {
                render::names(&mut page, report);
                render::not_checked(&mut aside, report);
            }
            None | Some(StatusFormat::Wide) => {
                if self.problems && !report.has_problems() {
                    page.line(Tone::Good, &format!("No problems found {scope}."));
                } else if !self.problems {
                    self.show_tables(&mut page, report, namespace);
                    if report.rows.is_empty() {
                        aside.line(Tone::Plain, &format!("No claims found {scope}."));
                    }
                }
                let mut findings = merge::by_workload(report);
                if self.words.is_empty() {
                    merge::parked_by_namespace(&mut findings);
                }
                // The problems come last, so that they stay on the screen.
                let (problems, notices): (Vec<_>, Vec<_>) =
                    findings.into_iter().partition(|it| it.concern.is_problem());
                render::findings(&mut page, &notices, place, namespace.is_empty());
                render::not_checked(&mut page, report);
                render::findings(&mut page, &problems, place, namespace.is_empty());
            }
        }
        Stream::Stderr.print(aside.text());
        Stream::Stdout.print(page.text());
    }
}
