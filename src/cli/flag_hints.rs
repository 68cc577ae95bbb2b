//! Replaces clap's guess for an unknown flag, which goes by a shared prefix and so offers `--token` for `--to`.

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Arg, Command, CommandFactory, Error};

use super::args::Cli;
use crate::k8s::size::typed::SizeSpec;
use crate::text::name::is_valid_name;
use crate::text::note::full_listing;

/// `words` are the arguments after the program's name.
pub(super) fn improve(mut error: Error, words: &[String]) -> Error {
    let flag = match (error.kind(), error.get(ContextKind::InvalidArg)) {
        (ErrorKind::UnknownArgument, Some(ContextValue::String(flag))) => flag.strip_prefix('-'),
        _ => None,
    };
    let Some(flag) = flag.map(str::to_owned) else {
        if error.kind() == ErrorKind::UnknownArgument
            && let Some(hint) = detached_class(words)
        {
            error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![hint.into()]));
        }
        return error;
    };
    let mut cli = Cli::command();
    cli.build();
    let mut command = words.iter().find_map(|word| cli.find_subcommand(word)).unwrap_or(&cli).clone();
    error.remove(ContextKind::SuggestedArg);
    error.remove(ContextKind::Suggested);
    let hint = match flag.strip_prefix('-') {
        Some(long) => hint(&cli, &command, long),
        None => is_negative_size(command.get_name(), words).then(|| {
            "a size cannot be negative. To shrink, give the new size, as in: kubectl volume migrate sts/db 20Gi".into()
        }),
    };
    if let Some(hint) = hint {
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![hint.into()]));
    }
    // clap puts its guess in the usage line too.
    error.insert(ContextKind::Usage, ContextValue::StyledStr(command.render_usage()));
    error
}

/// The class of `--snapshot` is optional, so a class after a space is read as a StatefulSet's name.
pub(super) fn detached_class(words: &[String]) -> Option<String> {
    let name = &words.windows(2).find(|pair| pair[0] == "--snapshot")?[1];
    (is_valid_name(name) && name.starts_with(char::is_alphabetic))
        .then(|| format!("if {name} is a VolumeSnapshotClass, write --snapshot={name}"))
}

/// A word such as `-5Gi` or `-20%`, which is not the value of a flag.
fn is_negative_size(command: &str, words: &[String]) -> bool {
    let is_size = |word: &str| {
        word.strip_prefix('-').is_some_and(|size| format!("+{size}").parse::<SizeSpec>().is_ok())
    };
    matches!(command, "resize" | "migrate")
        && words.windows(2).any(|pair| is_size(&pair[1]) && !pair[0].starts_with('-'))
}

fn flags(command: &Command) -> impl Iterator<Item = &str> {
    command.get_arguments().filter(|arg| !arg.is_hide_set()).filter_map(Arg::get_long)
}

fn hint(cli: &Command, command: &Command, flag: &str) -> Option<String> {
    let name = command.get_name();
    let did_you_mean = |known: &str| format!("did you mean --{known}?");
    let synonyms: &[&str] = match flag {
        "to" if name == "migrate" => {
            return Some("did you mean --to-node or --class? A size needs no flag".into());
        }
        "all" if name == "prune" => {
            return Some("without names, prune finds the parked volumes in the namespace".into());
        }
        "snapshot-class" if flags(command).any(|known| known == "snapshot") => {
            return Some("write the class as in --snapshot=CLASS".into());
        }
        "autogrow" if name == "watch" => return Some("did you mean --allow autogrow?".into()),
        "to" | "size" | "to-size" | "new-size" | "storage" | "capacity"
            if matches!(name, "resize" | "migrate") =>
        {
            return Some(format!("the size needs no flag, as in: kubectl volume {name} sts/db 20Gi"));
        }
        "force" => return Some("there is no --force. A blocked plan says which flag it needs".into()),
        "size" | "to-size" => &["to"],
        "storage-class" | "storageclass" => &["class"],
        "to" | "node" => &["to-node"],
        "pv" => &["volume"],
        "file" => &["filename"],
        "restart" | "allow" => &["allow-restart"],
        "max-size" | "limit" => &["max"],
        "if-full" | "threshold" => &["if-used"],
        "used" => &["usage"],
        "all" => &["all-namespaces"],
        _ => &[],
    };
    let typo = || {
        let near = flags(command).map(|known| (strsim::damerau_levenshtein(known, flag), known));
        near.filter(|(distance, _)| *distance <= flag.len().div_ceil(4) && flag.len() > 3)
            .min()
            .map(|(_, known)| known)
    };
    let elsewhere = || {
        let owners = cli.get_subcommands().filter(|other| flags(other).any(|known| known == flag));
        let owners = full_listing(owners.map(Command::get_name));
        (!owners.is_empty()).then(|| format!("--{flag} is a flag of {owners}, not of {name}"))
    };
    let shortened = || flags(command).find(|known| flag.len() > 2 && known.starts_with(flag));
    let synonym = flags(command).find(|known| synonyms.contains(known));
    synonym.map(did_you_mean).or_else(elsewhere).or_else(|| typo().or_else(shortened).map(did_you_mean))
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    fn message(line: &str) -> String {
        let words = Vec::from_iter(line.split(' ').map(str::to_owned));
        let error = Cli::try_parse_from(["kubectl-volume"].into_iter().chain(line.split(' '))).err().unwrap();
        improve(error, &words).to_string()
    }

    #[test]
    fn an_unknown_flag_gets_a_hint_that_fits_the_command() {
        for (line, hint) in [
            ("resize sts/db --to 20Gi", "as in: kubectl volume resize sts/db 20Gi"),
            ("-n shop migrate sts/db --size=20Gi", "as in: kubectl volume migrate sts/db 20Gi"),
            ("recover sts/db --size 20Gi", "did you mean --to?"),
            ("rollback pod/db-0 --to node-b", "did you mean --to-node?"),
            ("migrate sts/db --storage-class fast", "did you mean --class?"),
            ("resize sts/db 2Gi --dryrun", "did you mean --dry-run?"),
            ("resize sts/db 2Gi --allow-restarts", "did you mean --allow-restart?"),
            ("resize sts/db 2Gi --claims", "did you mean --claims-only?"),
            ("migrate sts/db --to fast", "--to-node or --class"),
            ("resize sts/db 2Gi --allow restart", "did you mean --allow-restart?"),
            ("resize sts/db --max-size 2Gi", "did you mean --max?"),
            ("resize sts/db -5Gi", "cannot be negative"),
            ("apply -f db.yaml --snapshot daily", "write --snapshot=daily"),
            ("prune --all", "in the namespace"),
            ("status --problem", "did you mean --problems?"),
            ("resize sts/db 2Gi --force", "A blocked plan says which flag it needs"),
            (
                "resize sts/db --class fast",
                "--class is a flag of status, migrate and snapshot, not of resize",
            ),
        ] {
            let message = message(line);
            assert!(message.contains(hint) && !message.contains("--token"), "{line}: {message}");
        }
    }

    #[test]
    fn a_flag_like_no_other_gets_no_guess() {
        for line in
            ["prune --sooner", "resize db --hold", "resize db --ask", "status -w", "resize db --timeout -1s"]
        {
            let message = message(line);
            assert!(message.contains("unexpected argument") && !message.contains("tip"), "{message}");
        }
    }
}
